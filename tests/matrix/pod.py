"""The example Job, as the container that a kubelet would ask its runtime for."""

import json
import sys

import yaml

import container
from container import Json
from workspace import ROOT

MANIFEST = ROOT / "examples/kubernetes/job.yaml"
# The cluster's Secrets.
SECRETS = {("agent", "api-key"): "dummy-s3cret"}


def only(settings: Json, known: str) -> Json:
    """A setting that is not translated here would go untested, so it is an error."""
    if unknown := set(settings) - set(known.split()):
        sys.exit(f"{MANIFEST}: tests/matrix/pod.py does not translate {', '.join(sorted(unknown))}")
    return settings


def variable(entry: Json) -> str:
    source = entry.get("valueFrom", {}).get("secretKeyRef")
    return f"{entry['name']}={SECRETS[source['name'], source['key']] if source else entry['value']}"


def files() -> dict[str, bytes]:
    """The runtime's configuration, and the files of each volume."""
    documents = list(yaml.safe_load_all(MANIFEST.read_text()))
    maps = {each["metadata"]["name"]: each["data"] for each in documents if each["kind"] == "ConfigMap"}
    [pod] = [each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Job"]
    only(pod, "restartPolicy automountServiceAccountToken securityContext containers volumes")
    [main] = pod["containers"]
    only(main, "name image command args workingDir env securityContext resources volumeMounts")
    security = only(
        pod["securityContext"] | main["securityContext"],
        "runAsNonRoot runAsUser runAsGroup seccompProfile allowPrivilegeEscalation readOnlyRootFilesystem capabilities",
    )
    restricted = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    if security | restricted != security or security["runAsUser"] == 0:
        sys.exit(f"{MANIFEST} does not meet the restricted pod security standard")

    process = {
        "args": main["command"] + main.get("args", []),
        "cwd": main["workingDir"],
        "env": ["PATH=/usr/local/bin:/usr/bin", *map(variable, main["env"])],
        "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
        "capabilities": {"bounding": []},
        "noNewPrivileges": not security["allowPrivilegeEscalation"],
    }
    mounts = [
        container.bind(f"/run/volumes/{each['name']}", each["mountPath"], "ro" if each.get("readOnly") else "rw")
        for each in main["volumeMounts"]
    ]
    configuration = container.around(process, mounts)
    configuration["root"] = {"path": "/run/image", "readonly": security["readOnlyRootFilesystem"]}
    # A pod's network is made before its containers. The guest's own stands in for it.
    configuration["linux"]["namespaces"].remove({"type": "network"})
    volumes = {
        each["name"]: maps[each["configMap"]["name"]] if "configMap" in each else None
        for each in (only(volume, "name emptyDir configMap") for volume in pod["volumes"])
    }
    return {"config.json": json.dumps(configuration).encode(), "volumes.json": json.dumps(volumes).encode()}
