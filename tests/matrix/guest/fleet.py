"""Follows the recipes of docs/deploying.md. It changes /etc and /usr, so it runs only in a guest.

The agent is a copy of the shell, and reads its task from standard input.
"""

import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
import unittest
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

EXAMPLES = Path("/opt/examples")
KEY = "dummy-s3cret"
# The guest has no network device. It routes this address for documentation to itself.
API = "192.0.2.7"
CALL = 'curl -sS -H "Authorization: $API_KEY" https://api.example.com/'
received: list[str] = []


def sh(script: str, stdin: str = "", status: int | None = 0) -> str:
    done = subprocess.run(["sh", "-ec", script], input=stdin, text=True, capture_output=True, timeout=120)
    assert status in (None, done.returncode), f"{script}\n{done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def eventually(holds: Callable[[], object], seen: Callable[[], str] = str) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, seen()
        time.sleep(0.3)


class Api(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        received.append(self.headers["Authorization"])
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def stamp(key: str) -> None:
    sh(f"sectool embed {EXAMPLES}/kubernetes/sandbox.toml /usr/bin/dash -o /usr/local/bin/agent --sign /root/{key}")


def setUpModule() -> None:
    sh(f"""
        cd /root
        mkdir -p /usr/local/bin /etc/sandbox-load
        cp /opt/bin/sandbox-load /opt/bin/sectool /usr/bin
        for key in release stranger; do ssh-keygen -qt ed25519 -N '' -f $key; done
        echo "release $(cat release.pub)" > /etc/sandbox-load/allowed_signers
        echo 'signers = "allowed_signers"' > /etc/sandbox-load/config.toml
        /busybox ip route add local {API} dev lo
        echo {API} api.example.com other.example.com >> /etc/hosts
        openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout api.key -out api.pem \
            -subj /CN=api -addext subjectAltName=DNS:api.example.com -addext basicConstraints=CA:FALSE
        cp api.pem /etc/ssl/certs/ca-certificates.crt
    """)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/root/api.pem", "/root/api.key")
    server = ThreadingHTTPServer((API, 443), Api)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


class Recipe(unittest.TestCase):
    # The agent's job, and then what it must not get.
    TASK = f"""
        {CALL}; echo done > result
        echo "key: $API_KEY"; cat /proc/[0-9]*/environ | tr '\\0' '\\n'
        cat /etc/sandbox-load/config.toml
        curl -sS https://other.example.com/; curl -sS --noproxy '*' https://api.example.com/
        echo finished; exit 7
    """

    def setUp(self) -> None:
        received.clear()
        stamp("release")

    def assert_confined(self, output: str, project: str) -> None:
        self.assertEqual(received, [KEY], output)
        self.assertEqual(Path(project, "result").read_text(), "done\n")
        self.assertNotIn(KEY, output)
        self.assertRegex(output, r"key: \S")
        self.assertIn("config.toml: Permission denied", output)
        self.assertEqual(output.count("curl: ("), 2, output)


class Job(Recipe):
    RUN = "exec crun --cgroup-manager=disabled run --bundle /opt/pod job"

    @classmethod
    def setUpClass(cls) -> None:
        """Makes the image, and the volumes as a kubelet lays them out."""
        sh("""
            mkdir /run/image; cd /run/image
            cp -a /etc /bin /lib /lib64 .; rm -r etc/sandbox-load; mkdir usr; mount --bind /usr usr
        """)
        for name, files in json.loads(Path("/opt/pod/volumes.json").read_text()).items():
            volume = Path("/run/volumes", name)
            volume.mkdir(parents=True)
            volume.chmod(0o777)
            if files:
                (volume / "..1").mkdir()
                (volume / "..data").symlink_to("..1")
                files["allowed_signers"] += Path("/etc/sandbox-load/allowed_signers").read_text()
                for file, text in files.items():
                    (volume / "..1" / file).write_text(text)
                    (volume / file).symlink_to(f"..data/{file}")

    def test_the_agent_does_its_job_and_no_more(self) -> None:
        self.assert_confined(sh(self.RUN, self.TASK, status=7), "/run/volumes/work")

    def test_the_pod_alone_would_allow_all_of_that(self) -> None:
        configuration = json.loads(Path("/opt/pod/config.json").read_text())
        del configuration["process"]["args"][0]
        Path("/run/config.json").write_text(json.dumps(configuration))
        output = sh(self.RUN.replace("/opt/pod", "/run"), self.TASK + "\n", status=7)
        self.assertIn(f"key: {KEY}", output)
        self.assertIn("signers =", output)
        self.assertEqual(len(received), 2, output)

    def test_an_agent_of_another_signer_is_refused(self) -> None:
        stamp("stranger")
        self.assertIn("not an allowed signer", sh(self.RUN, CALL, status=125))
        self.assertEqual(received, [])

    def test_deleting_the_pod_lets_the_agent_finish(self) -> None:
        with subprocess.Popen(["sh", "-c", self.RUN], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
            assert job.stdin and job.stdout
            job.stdin.write("trap 'exit 9' TERM; echo ready; sleep 60 & wait\n")
            job.stdin.close()
            self.assertEqual(job.stdout.readline(), "ready\n")
            sh("crun --cgroup-manager=disabled kill job TERM")
        self.assertEqual(job.returncode, 9)


class DedicatedUser(Recipe):
    def test_the_agent_runs_as_its_own_user_and_only_confined(self) -> None:
        sh(f"""
            mkdir -p /etc/pam.d /etc/sudoers.d
            printf '%s required pam_permit.so\\n' auth account session > /etc/pam.d/sudo
            printf 'Defaults !use_pty, !fqdn\\n@includedir /etc/sudoers.d\\n' > /etc/sudoers
            : > /etc/shadow; : > /etc/gshadow
            sh {EXAMPLES}/dedicated-user/setup user
        """)
        sudo = f"cd /srv/agent; API_KEY={KEY} setpriv --reuid=user --regid=user --init-groups sudo -n -u agent"
        self.assert_confined(sh(f"{sudo} sandbox-load /usr/local/bin/agent", self.TASK, status=7), "/srv/agent")
        self.assertEqual(sh("stat -c '%U %G %a' /srv/agent/result"), "agent agent 660\n")
        for command in ("/usr/local/bin/agent", "sandbox-load --policy /dev/null /usr/local/bin/agent"):
            self.assertIn("a password is required", sh(f"{sudo} {command}", status=1))


class Service(Recipe):
    def test_the_unit_runs_the_agent_and_does_not_retry_a_refusal(self) -> None:
        units, log = Path("/etc/systemd/system"), Path("/run/agent.log")
        (units / "agent.service.d").mkdir(parents=True)
        shutil.copy(EXAMPLES / "systemd/agent.service", units)
        (units / "agent.service.d/task.conf").write_text(
            f"[Service]\nStandardInput=file:/root/task\nStandardOutput=append:{log}\nSuccessExitStatus=7\n"
        )
        # The guest is booted already, and the disk has units for programs that it lacks.
        for name in ("sysinit.target", "basic.target", "network-online.target"):
            (units / name).write_text("[Unit]\nDefaultDependencies=no\n")
        Path("/root/task").write_text(self.TASK)
        sh(f"""
            rm -rf /usr/lib/systemd/system/*.wants /usr/lib/systemd/system-generators
            umask 077; echo API_KEY={KEY} > /etc/agent.env; : > {log}
            mkdir /sys/fs/cgroup/systemd
        """)
        # It is the first process of a pid namespace, and ends with `unshare`.
        init = """echo 0 > /sys/fs/cgroup/systemd/cgroup.procs
            exec unshare --pid --kill-child --mount-proc env container=test /lib/systemd/systemd --unit=agent.service"""
        with subprocess.Popen(["sh", "-ec", init], stdin=subprocess.DEVNULL) as manager:
            try:
                eventually(lambda: "finished" in log.read_text(), log.read_text)
                self.assert_confined(log.read_text(), "/var/lib/agent")
                self.assertNotEqual(os.stat("/var/lib/agent/result").st_uid, 0)
                first = Path(f"/proc/{manager.pid}/task/{manager.pid}/children").read_text().strip()
                systemctl = f"nsenter --pid --mount --target {first} systemctl"
                stamp("stranger")
                sh(f"{systemctl} restart agent")
                eventually(lambda: sh(f"{systemctl} is-failed agent", status=None) == "failed\n", log.read_text)
                self.assertEqual(sh(f"{systemctl} show agent -P ExecMainStatus -P NRestarts").split(), ["0", "125"])
            finally:
                manager.kill()


if __name__ == "__main__":
    if not Path("/opt/cell").exists() or not Path("/busybox").exists():
        sys.exit("this runs only in a guest of tests/matrix/run")
    result = unittest.main(exit=False, verbosity=2).result
    print(f"test result: {'ok' if result.wasSuccessful() else 'FAILED'}. {result.testsRun} run")
