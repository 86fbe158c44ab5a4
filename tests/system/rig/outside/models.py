"""Model servers that follow a script: each turn runs the next shell command."""

import json

from rig.outside.pages import Response

FAREWELL = "The script is over."
# Codex's model calls its tools from JavaScript.
UNTIL_IT_ENDS = """// @exec: {"yield_time_ms": 600000}
let step = await tools.exec_command({cmd: COMMAND});
for (text(step.output); step.session_id; text(step.output))
    step = await tools.write_stdin({session_id: step.session_id});
"""


def stream(events):
    text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Response(text.encode(), fields={"content-type": "text/event-stream"})


class Model:
    """Serves OpenAI's and Anthropic's APIs below /v1. `results` has what the commands printed."""

    def __init__(self, site, key, commands):
        self.key, self.commands, self.results = key, commands, []
        site.pages["/v1/responses"] = self._responses
        site.pages["/v1/messages"] = self._messages

    def _next(self, results):
        self.results = results
        return self.commands[len(results)] if len(results) < len(self.commands) else None

    def _responses(self, request):
        if request.get("Authorization") != f"Bearer {self.key}":
            return Response(status=401)
        history = json.loads(request.body)["input"]
        outputs = [each for each in history if each.get("type") == "custom_tool_call_output"]
        command = self._next([str(each["output"]) for each in outputs])
        item = {
            "type": "custom_tool_call",
            "call_id": f"call-{len(outputs)}",
            "name": "exec",
            "input": UNTIL_IT_ENDS.replace("COMMAND", json.dumps(command)),
        }
        if not command:
            content = [{"type": "output_text", "text": FAREWELL}]
            item = {"type": "message", "role": "assistant", "content": content}
        response = {"id": f"response-{len(outputs)}"}
        return stream(
            [
                {"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response},
            ]
        )

    def _messages(self, request):
        if request.get("x-api-key") != self.key:
            return Response(status=401)
        body = json.loads(request.body)
        blocks = [block for each in body["messages"] for block in each["content"]]
        outputs = [each for each in blocks if isinstance(each, dict) and "tool_use_id" in each]
        command = body.get("tools") and self._next([str(each["content"]) for each in outputs])
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": FAREWELL}
        if command:
            block = {"type": "tool_use", "id": f"toolu_{len(outputs)}", "name": "Bash", "input": {}}
            arguments = json.dumps({"command": command, "timeout": 600000})
            delta = {"type": "input_json_delta", "partial_json": arguments}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(outputs)}", "role": "assistant", "model": body["model"]}
        ending = {"stop_reason": "tool_use" if command else "end_turn"}
        return stream(
            [
                {"type": "message_start", "message": message | {"content": [], "usage": usage}},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": ending, "usage": usage},
                {"type": "message_stop"},
            ]
        )
