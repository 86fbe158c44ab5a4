/* services/api/worker, against a scripted agent. worker_script.h explains the rows. */
#include <zlib.h>

#include "services/api/wire/envelope.h"
#include "services/common/frame.h"
#include "tests/unit/support.h"
#include "tests/unit/worker_script.h"

#define JSON "200 application/json\n"
#define OCTETS "application/octet-stream\n"
#define EVENTS "200 no text/event-stream\n"
#define MESSAGES "200 no " CONNECT_STREAM_TYPE "\n"
#define CALL "POST\nContent-Type: application/json\n\n"
#define STREAM "POST\nContent-Type: " CONNECT_STREAM_TYPE "\n\n"
#define FINISHED "result {'stays':false}\n"
#define BROKE "! guest_failed: the guest's agent broke the protocol"
#define HUNG_UP                                                                                    \
    "! guest_failed: the connection to the guest's agent failed: Connection reset by peer"

#define TRUE_COMMAND "POST\n\n{'argv':['true']}"
#define START "event: start\ndata: {'pid':7}\n\n"
#define RUNNING "COMMAND 7 0 1000000 5 -1 0 0 root sleep 9; DONE"
#define A_FILE "ENTRY 0100644 10 0 0 /d/a root staff _"
#define A_FILE_JSON                                                                                \
    "{'name':'a','type':'file','size':10,'mode':'0644','owner':'root','group':'staff',"            \
    "'modified_at':'1970-01-01T00:00:00.000000Z','path':'/d/a'}"
#define A_DIRECTORY "ENTRY 040755 0 0 0 /d root root _"
#define SEVEN .params = "{'id':'7'}"
#define AS_USER .params = "{'user':'user'}"

// clang-format off

/* Commands */

static void a_command_yields_its_output_with_offsets(void **state) {
    CHECK({"command.run", "POST\n\n{'argv':['a','b'],'env':{'X':'2'},'timeout_ms':9,'stdin':true}",
           "STARTED 7 | STDOUT hi; GAP 5; STDERR \xff | EXITED 1 137 9",
           EVENTS START "id: 2\nevent: stdout\ndata: {'text':'hi'}\n\n"
           "id: 7\nevent: gap\ndata: {'bytes':5}\n\n"
           "id: 8\nevent: stderr\ndata: {'base64':'/w=='}\n\n"
           "id: 8\nevent: exit\ndata: {'exit_code':137,'cause':'signal','signal':9}\n\n",
           "ARGUMENT a; ARGUMENT b; VARIABLE X=1; VARIABLE X=2; USER app; DIRECTORY /srv; "
           "RUN 9 1 80 24 X",
           "command.prepare {'argv':['a','b'],'digest':''}\ncommand.started {'pid':7,'started':0}\n"
           "command.exited {'pid':7,'ending':{'exit_code':137,'cause':'signal','signal':9}}\n"
           FINISHED,
           .answers = "{'command.prepare':{'env':{'X':'1'},'user':'app','cwd':'/srv'}}"},
          {"command.run", "POST\n\n{'shell':'a b','background':true,'terminal':{'rows':3}}",
           "STARTED 7", "201 application/json\n{'pid':7}\n", "ARGUMENT a b; RUN 0 22 80 3"},
          {"command.events", "GET ?after=1\nLast-Event-ID: 4", "STARTED 7; EXITED 3 137 0",
           EVENTS START "id: 4\nevent: exit\ndata: {'exit_code':137,'cause':'out_of_memory'}\n\n",
           "ATTACH 7 4", SEVEN},
          {"command.wait", "GET", "EXITED 2 124 0", JSON "{'exit_code':124,'cause':'timeout'}\n",
           "WAIT 7", SEVEN});
}

static void one_answer_has_the_start_of_each_output(void **state) {
    CHECK({"command.capture", "POST\n\n{'argv':['a']}",
           "STARTED 7 | STDOUT a\xc3; GAP 5; STDERR b\xffz | STDOUT \xa9; EXITED 0 1 0",
           JSON "{'exit_code':1,'cause':'exit','pid':7,'stdout':'a\xc3\xa9',"
           "'stderr':'b\xef\xbf\xbdz','stderr_base64':'Yv96','omitted_bytes':5}\n"},
          {"command.capture", "POST\n\n{'argv':['a'],'output_limit':2}",
           "STARTED 7; STDOUT a\xc3\xa9; STDOUT zz; STDERR xyz; EXITED 0 0 0",
           JSON "{'exit_code':0,'cause':'exit','pid':7,'stdout':'a','stderr':'xy',"
           "'omitted_bytes':5}\n"});
}

static void a_refused_command_names_the_cause(void **state) {
    CHECK({"command.run", TRUE_COMMAND, "FAILED 3 2",
           "! command_not_found: cannot run 'true': No such file or directory",
           .told = "command.prepare {'argv':['true'],'digest':''}\ncommand.refused {}\n"},
          {"command.run", TRUE_COMMAND, "FAILED 3 13",
           "! command_not_executable: cannot run 'true': Permission denied"},
          {"command.run", TRUE_COMMAND, "FAILED 1 2",
           "! user_not_found: the sandbox has no user 'root'"},
          {"command.run", TRUE_COMMAND, "FAILED 2 20",
           "! directory_not_found: cannot enter /: Not a directory"},
          {"command.run", "POST\n\n{}", NULL,
           "! invalid_argument: a command needs one of 'argv' and 'shell'", "", ""},
          {"command.run", TRUE_COMMAND, NULL, "! conflict: it is paused", "",
           .answers = "{'command.prepare':{'code':'conflict','message':'it is paused'}}"},
          /* It may have started, so the controller must not hear that it has not. */
          {"command.run", TRUE_COMMAND, NULL, HUNG_UP,
           .told = "command.prepare {'argv':['true'],'digest':''}\n"});
}

static void a_repeat_attaches_only_to_the_same_command(void **state) {
    CHECK({"command.run", "POST\n\n{'argv':['a'],'background':true}", RUNNING " | STARTED 7",
           "201 application/json\n{'pid':7}\n", "LIST 7; ATTACH 7 0",
           .answers = "{'command.prepare':{'pid':7,'started':1000000}}"},
          {"command.run", TRUE_COMMAND, RUNNING,
           "! conflict: this Idempotency-Key has started the command 7, which the sandbox no "
           "longer remembers; use a new key to run it again", "LIST 7",
           .answers = "{'command.prepare':{'pid':7,'started':999}}"});
}

static void commands_are_listed_and_take_input_and_signals(void **state) {
    CHECK({"command.list", "GET", "COMMAND 7 16 0 5 0 3 0 r\xff a; DONE",
           JSON "{'commands':[{'pid':7,'argv':['a'],'shell':true,'user':'r?','terminal':false,"
           "'started_at':'1970-01-01T00:00:00.000000Z','output_bytes':5,"
           "'exit':{'exit_code':3,'cause':'exit'}}]}\n", "LIST 0"},
          {"command.get", "GET", "FAILED 4 3",
           "! not_found: the sandbox remembers no command with the pid 7", "LIST 7", SEVEN},
          {"command.get", "GET", NULL, "! not_found: '0' is not a pid", "", .params = "{'id':'0'}"},
          {"command.input", "POST ?close\n\nabc", "DONE | DONE", "204\n",
           "INPUT 7 0 0; DATA abc; END 1", SEVEN},
          {"command.input", "POST\n\nabc", "FAILED 0 3", "! conflict: the command has ended",
           "INPUT 7 0 0", SEVEN},
          {"command.signal", "POST\n\n{'signal':15,'tree':true}", "DONE", "204\n", "SIGNAL 7 15 1",
           SEVEN},
          {"command.resize", "POST\n\n{'columns':9,'rows':2}", "FAILED 0 25",
           "! conflict: the command has no terminal", "RESIZE 7 9 2", SEVEN},
          {"command.kill", "DELETE", "DONE", "204\n", "KILL 7 0 0", SEVEN});
}

/* Files */

#define READ(range) "file.read", "GET ?path=/d/a\nRange: bytes=" range

static void a_file_is_read_whole_in_ranges_or_without_holes(void **state) {
    CHECK({"file.read", "GET ?path=/d/a&user=u", A_FILE " | DATA ab; DATA c | END",
           "200 " OCTETS "abc", "USER u; FILE 0 0 -1 /d/a bulk",
           "connect {'path':'/d/a','user':'u'}\nrecord {'status':200}\n" FINISHED,
           "{'recorded':true}"},
          {READ("2-4"), A_FILE "; DATA cde; END", "206 bytes 2-4/10 " OCTETS "cde",
           "FILE 0 2 3 /d/a bulk"},
          {READ("-2"), A_FILE "; DATA ij; END", "206 bytes 8-9/10 " OCTETS "ij",
           "FILE 0 -1 2 /d/a bulk"},
          /* It has grown meanwhile. */
          {READ("8-"), A_FILE "; DATA ijkl; END", "206 bytes 8-9/10 " OCTETS "ij"},
          {READ("10-"), A_FILE "; END", "0 bytes */10\n! bad_range: the file has 10 bytes"},
          {READ("4-2"), A_FILE "; END", "200 " OCTETS, "FILE 0 0 -1 /d/a bulk"},
          {"file.read", "GET ?path=/d/a&sparse", "ENTRY 0100644 9 0 0 /d/a r r _; GAP 4; DATA ab; "
           "GAP 3; END", "200 " OCTETS "0000000900000000" "0000000400000002ab" "0000000900000000",
           "FILE 0 0 -1 /d/a sparse"},
          {"file.read", "GET ?path=/d/a", "FAILED 0 2",
           "! file_not_found: /d/a: No such file or directory"});
}

static void files_are_written_listed_and_watched(void **state) {
    CHECK({"file.write", "PUT ?path=/d/a&mode=600\n\nabc", "DONE | " A_FILE, JSON A_FILE_JSON "\n",
           "FILE 1 384 -1 /d/a _; DATA abc; END"},
          {"file.write", "PUT ?path=/d/a&append\n\nabc", "DONE; FAILED 0 28",
           "! disk_full: /d/a: No space left on device", "FILE 1 -1 -2 /d/a _; DATA abc"},
          /* Without END the guest keeps the old file. */
          {"file.write", "PUT ?path=/d/a\n\nabc", "DONE",
           "! bad_request: the connection ended in the middle of a request",
           "FILE 1 -1 -1 /d/a _; DATA abc", .unfinished = true},
          {"file.list", "GET ?path=/d&depth=0", "DONE; " A_FILE " | " A_FILE "; END",
           JSON "{'entries':[" A_FILE_JSON ",\n" A_FILE_JSON "]}\n", "FILE 3 -1 0 /d _"},
          {"file.move", "POST ?path=/b&to=/d/a", A_FILE, JSON A_FILE_JSON "\n",
           "FILE 6 -1 0 /b /d/a"},
          {"file.chmod", "POST ?path=/b&mode=9", NULL,
           "! invalid_argument: 'mode' must be in octal, such as 644", ""},
          {"file.remove", "DELETE ?path=/d", "FAILED 0 39", "! conflict: /d: Directory not empty",
           "FILE 9 0 0 /d _"},
          {"file.watch", "GET ?path=/d&recursive", "DONE | CHANGE 2 /d/\xff",
           EVENTS "event: ready\ndata: {}\n\n"
           "event: change\ndata: {'kind':'remove','path':'/d/?','path_encoded':'/d/%FF'}\n\n"
           HUNG_UP, "FILE 4 1 0 /d _"});
}

/* Ports */

#define PORT .params = "{'port':80}"

static void a_port_gets_requests_and_connections(void **state) {
    CHECK({"port.request", "POST /a\nTransfer-Encoding: chunked\n\nabc",
           "DONE | RESPONSE 404 2 Server x; DATA no; END", "404 x\nno",
           "CONNECT 80 1; DATA POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n; "
           "DATA 3\r\nabc\r\n; DATA 0\r\n\r\n", PORT},
          {"port.request", "HEAD /", "FAILED 0 111",
           "! port_closed: nothing listens on port 80 of the sandbox", "CONNECT 80 2", PORT},
          {"port.request", "GET /", "DONE | RESPONSE 600 0", BROKE, PORT},
          {"port.request", "GET /", "DONE | DATA early", "! guest_failed: the server in the "
           "sandbox gave no whole HTTP response: Protocol error", PORT},
          {"e2b.port.request", "POST /contexts/../execute", NULL,
           "! permission_denied: the token opens only the interpreter's contexts", "",
           .params = "{'port':49999,'only_contexts':true}"},
          {"port.connect", "GET\nUpgrade: tcp\n\nping", "DONE | DATA pong; END", "101\npong",
           "CONNECT 7 0; DATA ping; END", SEVEN, .upgrades = true});
}

/* envd */

static void envd_runs_processes(void **state) {
    CHECK({"envd.start", STREAM "{'process':{'cmd':'a','args':['b']},'tag':'t'}",
           "FAILED 0 95; STARTED 7; STDOUT a\xc3; STDOUT \xa9; EXITED 0 3 0",
           MESSAGES "{'event':{'start':{'pid':7}}}\n{'event':{'data':{'stdout':'YQ=='}}}\n"
           "{'event':{'data':{'stdout':'w6k='}}}\n{'event':{'end':{'exitCode':3,'exited':true,"
           "'status':'exit status 3','error':'exit status 3'}}}\nlast {}\n",
           "MEMO {'config':{'cmd':'a','args':['b']},'tag':'t'}; "
           "ARGUMENT a; ARGUMENT b; USER user; RUN 0 65 0 0", AS_USER},
          {"envd.connect", STREAM "{'process':{'tag':'t'}}",
           "MEMO {'tag':'t'}; " RUNNING " | " RUNNING " | STARTED 7; EXITED 2 124 0",
           MESSAGES "{'event':{'start':{'pid':7}}}\n"
           "! request_timeout: the command's time limit is over", "LIST 0 1; LIST 7; ATTACH 7 5"},
          {"envd.list", CALL, "MEMO {'tag':'u'}; COMMAND 6 0 0 0 0 0 0 root ended; " RUNNING,
           JSON "{'processes':[{'pid':7,'config':{'cmd':'sleep','args':['9']}}]}\n"},
          {"envd.list", CALL, "MEMO {'config':{'cwd':'/d'},'tag':'t'}; " RUNNING,
           JSON "{'processes':[{'pid':7,'config':{'cwd':'/d'},'tag':'t'}]}\n"},
          {"envd.stream_input",
           STREAM "{'start':{'process':{'pid':7}}}\n{'data':{'input':{'stdin':'YQ=='}}}",
           RUNNING " | DONE | DONE", MESSAGES "{}\nlast {}\n",
           "LIST 7; INPUT 7 0 0; DATA a; END 0"},
          {"envd.signal", CALL "{'process':{'pid':7},'signal':'SIGNAL_SIGKILL'}",
           "COMMAND 7 0 0 0 0 0 0 root a; DONE", "! not_found: the process 7 has ended", "LIST 7"},
          {"envd.list", "POST\nContent-Type: application/proto", NULL,
           "! not_implemented: Bulkhead takes only JSON that is not compressed", ""});
}

static void envd_serves_files(void **state) {
    CHECK({"envd.stat", "POST\nAuthorization: Basic Ym9iOg==\nContent-Type: application/json\n\n"
           "{'path':'l'}", "ENTRY 0120777 4 0 040755 /d/l bob bob ../e",
           JSON "{'entry':{'type':'FILE_TYPE_DIRECTORY','size':'4','mode':511,"
           "'permissions':'Lrwxrwxrwx','modifiedTime':'1970-01-01T00:00:00.000000Z',"
           "'isSymlink':true,"
           "'symlinkTarget':'/e','name':'l','path':'/d/l','owner':'bob','group':'bob'}}\n",
           "USER bob; FILE 2 -1 0 l _ root", AS_USER},
          {"envd.make_dir", CALL "{'path':'/d'}", "FAILED 0 17 | " A_DIRECTORY,
           "! already_exists: /d: File exists"},
          {"envd.make_dir", CALL "{'path':'/d/a'}", "FAILED 0 17 | " A_FILE,
           "! invalid_argument: /d/a exists, and is not a directory"},
          {"envd.remove", CALL "{'path':'/d'}", "FAILED 0 2", JSON "{}\n",
           "USER user; FILE 9 1 0 /d _ root", AS_USER},
          {"envd.watch", STREAM "{'path':'/d'}", A_DIRECTORY " | DONE; CHANGE 0 /d/a; CHANGE 5 _",
           MESSAGES "{'start':{}}\n{'filesystem':{'name':'a','type':'EVENT_TYPE_CREATE'}}\n"
           "! too_large: events were lost, since they were not read in time"},
          {"e2b.content", "GET ?path=/a", "STARTED 7; STDOUT {'size':3}\nab | STDOUT c",
           "200 " OCTETS "abc", .told = "connect {'path':'/a'}\nunmounted {}\n" FINISHED,
           .params = "{'order':{'verb':'read','path':'/a'}}"});
}

#define TOO_OLD "FAILED 0 95"

static void an_old_agents_watcher_keeps_its_worker_until_it_is_removed(void **state) {
    const Script create = {"envd.watcher_create", CALL "{'path':'/d'}",
                           A_DIRECTORY " | " TOO_OLD " | " A_DIRECTORY " | DONE; CHANGE 1 /d/a",
                           .told = "connect {}\nconnect {}\nconnect {}\nconnect {}\n"
                                   "result {'stays':true}\n"};
    AUTO_PLAY Play play = {0};

    script_load(&create, &play);
    script_verify(&create, &play);
    AUTO_FREE char *named = text_format(CALL "%s", buffer_text(&play.output));
    CHECK({"envd.watcher_poll", named, A_DIRECTORY,
           JSON "{'events':[{'name':'a','type':'EVENT_TYPE_WRITE'}]}\n", .lingers = true},
          {"envd.watcher_remove", named, NULL, JSON "{}\n", .told = FINISHED},
          {"envd.watcher_poll", named, TOO_OLD,
           "! not_found: there is no such watcher; a pause ends those of an old agent"});
}

#define FORM "POST\nContent-Type: multipart/form-data; boundary=b\n\n"
#define PART(name) "--b\r\nContent-Disposition: form-data; name=file; filename=" name "\r\n\r\n"
#define WRITTEN "{'type':'file','name':'a','path':'/d/a'}"
#define FOR_PATH .params = "{'user':'u','query':{'path':'a'}}"

static void an_upload_may_have_parts(void **state) {
    CHECK({"envd.upload", FORM PART("x") "1\r\n" PART("y") "2\r\n--b--\r\n",
           "DONE | " A_FILE " | DONE | " A_FILE, JSON "[" WRITTEN "," WRITTEN "]\n",
           "USER u; FILE 1 -1 -1 x _ root; DATA 1; END; USER u; FILE 1 -1 -1 y _ root; DATA 2; END",
           .params = "{'user':'u','query':{}}"},
          {"envd.upload", FORM PART("x") "1\r\n" PART("y") "2\r\n--b--\r\n", "DONE | " A_FILE,
           "! invalid_argument: with 'path', the body may have only one file",
           "USER u; FILE 1 -1 -1 a _ root; DATA 1; END", FOR_PATH},
          {"envd.upload", FORM PART("x"), "DONE",
           "! invalid_argument: the multipart body is cut short", "USER u; FILE 1 -1 -1 a _ root",
           FOR_PATH});
}

/* Operations */

#define RESULT "result {}\n"

static void a_freeze_waits_for_the_controller(void **state) {
    CHECK({"freeze", NULL, "DONE | DONE", "", "LIST -1; FREEZE", RESULT RESULT, .goes_on = true},
          {"freeze", NULL, "DONE | DONE",
           "! unavailable: a process of api has not answered: Connection reset by peer", "LIST -1",
           RESULT},
          {"freeze", NULL, NULL, HUNG_UP, "LIST -1", "", .goes_on = true});
}

static void an_old_agent_is_told_from_a_failing_one(void **state) {
    CHECK({"freeze", NULL, "DONE | FAILED 0 95",
           "! not_implemented: the guest cannot freeze its processes: Operation not supported",
           .goes_on = true},
          {"thaw", NULL, "DONE; FAILED 0 95", "", "CLOCK; THAW", RESULT},
          {"thaw", NULL, "DONE; FAILED 0 5",
           "! guest_failed: the guest cannot thaw its processes: Input/output error", .told = ""});
}

static void operations_reach_the_guest(void **state) {
    CHECK({"sync", NULL, "DONE", "", "SYNC", RESULT},
          {"clock", NULL, "DONE", "", "CLOCK", RESULT},
          {"samples", NULL, "NUMBERS 5 1 2 3 4 5 6 7; DONE", "", "SAMPLES 9 4",
           "result {'samples':[[5,1,2,3,4,5,6,7]]}\n", .params = "{'now':9,'after':4}"},
          {"samples", NULL, TOO_OLD, "", "SAMPLES 0 0", "result {'samples':[]}\n"},
          {"usage", NULL, "NUMBERS 1 2 3 4 5 6 7 8 9", "", "USAGE",
           "result {'numbers':[1,2,3,4,5,6,7,8,9]}\n"},
          {"reseed", NULL, "DONE | DONE; DONE", "", "IDENTITY n; CLOCK; THAW", RESULT,
           "{'name':'n'}"},
          {"reseed", NULL, "DONE | DONE; DONE", "", "RESTORED; CLOCK; THAW", RESULT},
          {"trust", NULL, "DONE", "", "TRUST pem", RESULT, "{'root':'pem'}"},
          {"mount", NULL, "FAILED 0 20",
           "! guest_failed: the guest cannot mount the volume v at /m: Not a directory",
           "MOUNT 2 /m", "", "{'name':'v','path':'/m','drive':2}"},
          {"run", NULL, "STARTED 7; STDOUT a; GAP 1; STDERR b; EXITED 0 1 0", "ab",
           "ARGUMENT x; RUN 0 0 0 0", RESULT "result {'exit_code':1,'cause':'exit'}\n",
           "{'argv':['x']}"},
          {"close_input", NULL, "DONE | DONE", "", "INPUT 7 0 0; END 1", RESULT, "{'pid':7}"},
          {"tool", NULL, "STARTED 7; STDERR log; STDOUT {'a' | STDOUT :1}\n; EXITED 3 137 0",
           "log! guest_failed: it ran out of memory", .told = "result {'pid':7}\nresult {'a':1}\n",
           .params = "{'most':7}"},
          {"tool", NULL, "STARTED 7; STDOUT {'a':12}\n",
           "! too_large: its settings, or its result, are too long", .params = "{'most':7}"},
          {"shutdown", NULL, NULL, "! unknown_method: a worker has no job shutdown", ""});
}

/* Hostile agents */

static void an_agent_that_lies_or_breaks_off_fails_its_request(void **state) {
    CHECK({"command.run", TRUE_COMMAND, "STARTED 0", BROKE},
          {"command.run", TRUE_COMMAND, "STARTED 0x80000000", BROKE},
          {"command.run", TRUE_COMMAND, "STARTED", BROKE},
          {"command.run", TRUE_COMMAND, "STARTED 7; EXITED 4 0 0", EVENTS START BROKE},
          {"command.run", TRUE_COMMAND, "STARTED 7; EXITED 0 256 0", EVENTS START BROKE},
          {"command.run", TRUE_COMMAND, "STARTED 7; GAP", EVENTS START BROKE},
          {"command.run", TRUE_COMMAND, "STARTED 7; RAW \1C", EVENTS START HUNG_UP},
          {"command.run", TRUE_COMMAND, "RAW HTTP/1.1 200 OK",
           "! guest_failed: the guest's agent sent a malformed frame"},
          {"command.get", "GET", "DONE", BROKE, SEVEN},
          {"command.get", "GET", "COMMAND 7 0 0 0 -1 0 0; DONE", BROKE, SEVEN},
          {"file.stat", "GET ?path=/a", "ENTRY 0 0 0 0 /a root", BROKE},
          {"file.stat", "GET ?path=/a", "FAILED 99 -1", "! guest_failed: /a: Protocol error"},
          {"file.read", "GET ?path=/a", A_FILE "; DATA ab", "200 " OCTETS "ab" HUNG_UP},
          {"file.list", "GET ?path=/d", "DONE; " A_FILE, JSON HUNG_UP},
          {"file.watch", "GET ?path=/d", "DONE; CHANGE 6 /a",
           EVENTS "event: ready\ndata: {}\n\n" BROKE},
          {"file.read", "GET ?path=/a&sparse", "ENTRY 0 1 0 0 /a r r _; GAP -1",
           "200 " OCTETS "0000000100000000" BROKE},
          {"usage", NULL, "NUMBERS 1 2", BROKE},
          {"tool", NULL, "STARTED 7; STDOUT [\n", BROKE, .params = "{'most':7}"});
}

// clang-format on

static void a_flood_of_commands_is_cut_off(void **state) {
    const Script script = {"command.list", "GET", "COMMAND 7 0 0 0 -1 0 0 root a",
                           "! guest_failed: the guest has too many commands to list"};
    AUTO_PLAY Play play = {0};

    script_load(&script, &play);
    for (int i = 0; i < 5000; i++)
        frame_put_record(&play.turns[0], FRAME_COMMAND, NUMBERS(7, 0, 0, 0, FRAME_NONE, 0, 0),
                         (const char *const[]){"root", NULL});
    script_verify(&script, &play);
}

static void add_gzip(Buffer *out, char *text) {
    z_stream gzip = {(Bytef *)text, (uInt)strlen(text),
                     .next_out = (Bytef *)buffer_reserve(out, PACKET_MAX), .avail_out = PACKET_MAX};

    assert_int_equal(deflateInit2(&gzip, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflate(&gzip, Z_FINISH), Z_STREAM_END);
    out->size += gzip.total_out;
    deflateEnd(&gzip);
}

/* Two members, each of which is several steps of inflating. One that is cut short gets no END. */
static void an_upload_may_be_gzipped(void **state) {
    AUTO_FREE char *text = repeated('x', 256 * KIB);

    for (size_t i = 0; i < 4; i++) {
        bool whole = i < 2;
        const Script script = {"envd.upload", "POST\nContent-Encoding: gzip", "DONE | " A_FILE,
                               whole ? JSON "[" WRITTEN "]\n"
                                     : "! invalid_argument: the body is not gzip, or is cut short",
                               FOR_PATH};
        AUTO_PLAY Play play = {0};
        Frame frame = {0};
        size_t bytes = 0;

        script_load(&script, &play);
        add_gzip(&play.body, text);
        add_gzip(&play.body, text);
        play.body.size -= !whole;
        play.piece = i % 2 ? 7 : 0;
        script_verify(&script, &play);
        while (frame_take(&play.heard, &frame) >= 0)
            if (frame.type == FRAME_DATA) {
                assert_memory_equal(frame.data, text, frame.size);
                bytes += frame.size;
            }
        assert_int_equal(bytes, 512 * KIB);
        assert_int_equal(frame.type, whole ? FRAME_END : FRAME_DATA);
    }
}

static void no_job_leaves_a_descriptor(void **state) {
    operations_reach_the_guest(state);
    int before = open_descriptors();
    an_agent_that_lies_or_breaks_off_fails_its_request(state);
    an_old_agents_watcher_keeps_its_worker_until_it_is_removed(state);
    assert_int_equal(open_descriptors(), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_yields_its_output_with_offsets),
        cmocka_unit_test(one_answer_has_the_start_of_each_output),
        cmocka_unit_test(a_refused_command_names_the_cause),
        cmocka_unit_test(a_repeat_attaches_only_to_the_same_command),
        cmocka_unit_test(commands_are_listed_and_take_input_and_signals),
        cmocka_unit_test(a_file_is_read_whole_in_ranges_or_without_holes),
        cmocka_unit_test(files_are_written_listed_and_watched),
        cmocka_unit_test(a_port_gets_requests_and_connections),
        cmocka_unit_test(envd_runs_processes),
        cmocka_unit_test(envd_serves_files),
        cmocka_unit_test(an_old_agents_watcher_keeps_its_worker_until_it_is_removed),
        cmocka_unit_test(an_upload_may_have_parts),
        cmocka_unit_test(a_freeze_waits_for_the_controller),
        cmocka_unit_test(an_old_agent_is_told_from_a_failing_one),
        cmocka_unit_test(operations_reach_the_guest),
        cmocka_unit_test(an_agent_that_lies_or_breaks_off_fails_its_request),
        cmocka_unit_test(a_flood_of_commands_is_cut_off),
        cmocka_unit_test(an_upload_may_be_gzipped),
        cmocka_unit_test(no_job_leaves_a_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
