"""A stand-in for a BMC, with TLS on loopback. It answers as OpenBMC's bmcweb and NVIDIA's HGX samples do."""

import base64
import contextlib
import email.policy
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.authorities import Identity

INVENTORY = "/redfish/v1/UpdateService/FirmwareInventory"
PUSH = "/redfish/v1/UpdateService/update-multipart"
TASKS = "/redfish/v1/TaskService/Tasks"
TASK = f"{TASKS}/HGX_0"
USER, PASSWORD, SERIAL = "flasher", "PLANTED-pässword", "SRV0001"
OLD, NEW = "96.00.99.00.01", "96.00.CF.00.01"
AWAIT = {"MessageId": "Update.1.0.AwaitToActivate", "Resolution": "AC power cycle", "Severity": "OK"}


def certificate(folder):
    """Self-signed, as a BMC's usually is."""
    extensions = (
        "subjectAltName=IP:127.0.0.1",
        "basicConstraints=critical,CA:TRUE",
        "keyUsage=digitalSignature,keyCertSign",
    )
    return Identity(folder, "bmc", *(f"-addext={each}" for each in extensions)).cert


def task(state, status="OK", *messages, **more):
    return 200, {
        "@odata.id": TASK,
        "TaskState": state,
        "TaskStatus": status,
        "Messages": list(messages),
        "StartTime": "then",
        **more,
    }


def error(message_id, text, *arguments):
    message = {"MessageId": message_id, "Message": text, "MessageArgs": arguments}
    return 400, {"error": {"@Message.ExtendedInfo": [message], "code": message_id, "message": text}}


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def answer(self, status, body=None, headers=None):
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def serve(self, respond):
        self.server.requests.append(f"{self.command} {self.path}")
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode():
            return self.answer(401)
        reply = respond()
        return None if reply == "hang up" else self.answer(*reply)

    def do_GET(self):
        self.serve(lambda: self.server.read(self.path))

    def do_POST(self):
        self.serve(self.take)

    def take(self):
        if not self.server.reads_refused_uploads:
            return self.server.next_of(self.server.pushes)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        parts = {part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in form}
        parameters = json.loads(parts["UpdateParameters"])
        reply = self.server.objection(parameters) or self.server.next_of(self.server.pushes)
        if reply[0] in (200, 202, 204):
            self.server.uploads.append((parameters, parts["UpdateFile"]))
        return reply

    def log_message(self, *_args):
        pass


class StandIn(ThreadingHTTPServer):
    """`pushes` and `polls` are its answers in turn. The last one repeats, and a function is called for its answer.

    `tasks` has such answers for each other task in its list, by number. With None, it has no list.
    """

    def __init__(self, pem):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem, pem.with_suffix(".key"))
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.versions = {"HGX_FW_BMC_0": "HGX-22.10", "HGX_FW_GPU_SXM_1": OLD, "HGX_FW_GPU_SXM_2": OLD}
        self.service = {"MultipartHttpPushUri": PUSH, "FirmwareInventory": {"@odata.id": INVENTORY}}
        self.pushes = [(202, task("Running")[1], {"Location": f"{TASK}/Monitor"})]
        self.polls = [task("Completed", "OK", AWAIT)]
        self.overrides, self.requests, self.uploads, self.reads_refused_uploads = {}, [], [], True
        self.tasks, self.is_upstream = {}, False
        self.settings = {
            "url": f"https://127.0.0.1:{self.server_port}",
            "username": USER,
            "password": PASSWORD,
            "ca_file": str(pem),
            "components": [{"id": "HGX_FW_GPU_SXM_*", "version": NEW}],
        }

    @staticmethod
    def next_of(replies):
        reply = replies.pop(0) if replies[1:] else replies[0]
        return reply() if callable(reply) else reply

    def activate(self):
        self.versions.update(HGX_FW_GPU_SXM_1=NEW, HGX_FW_GPU_SXM_2=NEW)

    def objection(self, parameters):
        """OpenBMC's own bmcweb is stricter than NVIDIA's."""
        if self.is_upstream and "ForceUpdate" in parameters:
            return error("Base.1.19.PropertyUnknown", "Unknown property.", "ForceUpdate")
        if self.is_upstream and parameters["Targets"][1:]:
            detail = {"MessageId": "Base.1.19.PropertyValueFormatError", "MessageArgs": ["", "Targets"]}
            return 400, {"Targets@Message.ExtendedInfo": [detail]}
        return None

    def read(self, path):
        if path.startswith(TASK):
            return self.next_of(self.polls)
        listed = {f"{TASKS}/{number}": replies for number, replies in (self.tasks or {}).items()}
        if path in listed:
            return self.next_of(listed[path])
        links = [{"@odata.id": f"{INVENTORY}/{name}"} for name in self.versions]
        resources = {
            **({} if self.tasks is None else {TASKS: {"Members": [{"@odata.id": each} for each in listed]}}),
            "/redfish/v1/Systems": {"Members": [{"@odata.id": "/redfish/v1/Systems/system"}]},
            "/redfish/v1/Systems/system": {"SerialNumber": SERIAL, "SKU": "Default string"},
            "/redfish/v1/UpdateService": self.service,
            INVENTORY: {"Members": links[:2], "Members@odata.nextLink": f"{INVENTORY}?$skip=2"},
            f"{INVENTORY}?$skip=2": {"Members": links[2:]},
            **{f"{INVENTORY}/{name}": {"Id": name, "Version": version} for name, version in self.versions.items()},
        }
        return self.overrides.get(path) or ((200, resources[path]) if path in resources else (404,))


@contextlib.contextmanager
def serving(pem):
    with StandIn(pem) as bmc:
        threading.Thread(target=bmc.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield bmc
        finally:
            bmc.shutdown()
