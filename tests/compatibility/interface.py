"""Lists the public names of the library, the command line and the HTTP API."""

import annotationlib
import inspect
import json
import os
import re
import urllib.request
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families

import stream_learner
from tests.compatibility.support import run_cli

HTTP_TIMEOUT_SECONDS = 60


def resolve_name(dotted_name):
    target = stream_learner
    for name in dotted_name.split("."):
        target = getattr(target, name)
    return target


def list_parameters(dotted_name):
    signature = inspect.signature(resolve_name(dotted_name), annotation_format=annotationlib.Format.STRING)
    return list(signature.parameters)


def list_flags(command):
    with mock.patch.dict(os.environ, COLUMNS="200"):
        help_text = re.sub(r"\x1b\[[\d;]*m", "", run_cli(*command.split(), "--help"))
    return sorted(set(re.findall(r"--[a-z][a-z-]*", help_text)))


def fetch_text(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=HTTP_TIMEOUT_SECONDS) as response:
        return response.read().decode()


def list_routes(base_url):
    """Return each documented route, and each route with each of its query parameters."""
    routes = []
    for path, operations in json.loads(fetch_text(f"{base_url}/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            route = method.upper() + " " + re.sub(r"{[^}]*}", "{}", path)
            parameters = operation.get("parameters", [])
            routes += [route, *(f"{route}?{item['name']}" for item in parameters if item["in"] == "query")]
    return sorted(routes)


def list_prometheus_series(base_url):
    """Return the type, name and label names of each sample."""
    families = text_string_to_metric_families(fetch_text(f"{base_url}/metrics"))
    return sorted(
        {
            f"{family.type} {sample.name} {','.join(sorted(sample.labels))}"
            for family in families
            for sample in family.samples
            if sample.name.startswith("stream_learner")
        }
    )
