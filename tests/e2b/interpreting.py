"""A program for E2B's code interpreter."""

import base64

from e2b_code_interpreter import Sandbox

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\nplt.show()"

with Sandbox.create(envs={"A": "the sandbox's"}, timeout=3600) as sandbox:
    sandbox.run_code("x = 41")
    assert sandbox.run_code("x + 1").text == "42"
    (plot,) = sandbox.run_code(PLOT).results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG")
    assert "<table" in sandbox.run_code("import pandas; pandas.DataFrame([1])").results[0].html

    shown = "import os; print(os.environ['A'], os.environ.get('B'), os.getcwd())"
    assert sandbox.run_code(shown, envs={"B": "1"}).logs.stdout == ["the sandbox's 1 /home/user\n"]
    assert sandbox.run_code(shown).logs.stdout == ["the sandbox's None /home/user\n"]
    assert sandbox.run_code("1 / 0").error.name == "ZeroDivisionError"

    other = sandbox.create_code_context(cwd="/tmp", request_timeout=600)
    assert sandbox.run_code("x", context=other).error.name == "NameError"
    assert other.id in [each.id for each in sandbox.list_code_contexts()]
    sandbox.remove_code_context(other)
    assert sandbox.run_code("x").text == "41"

    draw = "import random; random.random()"
    with Sandbox.create() as second:
        assert second.run_code(draw).text != sandbox.run_code(draw).text
