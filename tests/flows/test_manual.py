"""The manual's commands, run as they are written, and its links."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest

from tests import CHECKOUT, models
from tests.flows.api import Prefect, mlflow
from tests.ops.accuracy import nets

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
# Blocks of the other pages that this file does not run, by how they start.
ELSEWHERE = {
    "make demo": "CI runs `make test`, and the demo is a minute's search",
    "python -m benchmarks.": "they take minutes",
    "tvmflow export": "tests/export/test_export.py runs that page",
    "site=": "tests/export/test_export.py runs that page",
    "cc main.c": "tests/runtime/test_library.py",
    "optimum-cli": "tests/runtime/test_streams.py",
    "python -c": "tests/runtime/test_streams.py",
    "for name in POSTGRES_PASSWORD": "it takes a Docker engine",
    ". infra/.env": "it takes a Docker engine",
}
SLOW = ("README.md", "models.md", "tuning.md")
TOOLS = {"cuda.md": "nvcc", "targets.md": "aarch64-linux-gnu-gcc"}

IMAGE = {"image": np.ones((1, 3, 224, 224), "float32")}
ENCODER = models.parse("net(float[length, 8] x) => (float[length, 8] y) { y = MatMul(x, w) }", w=(8, 8))


def classifier(seed=0):
    """With so few candidates that a search ends long before its budget."""
    return models.parse(
        "net(float[1, 3, 224, 224] image) => (float[1, 4, 1, 1] y) { m = GlobalAveragePool(image) y = Conv(m, w) }",
        w=models.normal(4, 3, 1, 1, seed=seed),
    )


def blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def split(script):
    return [shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines()]


def commands(page):
    scripts = [text for language, text in blocks(page.read_text()) if language == "sh"]
    return split("".join(script for script in scripts if not script.startswith(tuple(ELSEWHERE))))


def run(command, program, *arguments):
    """What it prints."""
    if program == "python":
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout
    assert program == "tvmflow"
    status, out, err = command(*arguments)
    assert status == 0, f"{shlex.join(arguments)}\n{out}{err}"
    return out + err


def follow(guide, steps, command, **variables):
    """Does what these steps of a walk-through say, and expects the output that they show. Gives their variables."""
    sections = re.split(r"^## \d+\. ", (DOCS / "guides" / guide).read_text(), flags=re.MULTILINE)
    printed = ""
    for language, text in blocks("".join(sections[step] for step in steps)):
        if language == "sh":
            printed = "".join(run(command, *words) for words in split(text))
        elif language == "python":
            exec(text, variables)
        elif language == "yaml":
            Path("job.yaml").write_text(text)
        else:
            assert_shows(printed, text)
    return variables


def assert_shows(printed, lines):
    # No test asserts a speed.
    for line in lines.replace("faster than", "...").splitlines():
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(line.split()).split("..."))
        assert re.search(pattern, re.sub(" +", " ", printed)), f"{line}\n{printed}"


def test_speed_up_a_model_and_serve_it(command, servers):
    onnx.save(classifier(), "model.onnx")
    served = follow("speed-up.md", [1, 2, 3, 4], command)
    for outputs in (served["outputs"], {"y": served["results"][0]}):
        models.assert_matches(outputs, classifier(), IMAGE)


def test_quantise_within_an_accuracy_goal(command, servers, prefect_url, tmp_path):
    summary = {}

    def briefly(name, *arguments):
        options = {"optimize": ["--trials=2", "--json"], "compile": []}.get(name)
        outcome = command(name, *arguments, *([] if options is None else ["--threads=1", "--no-general", *options]))
        if name == "optimize" and outcome.status == 0:
            summary.update(json.loads(outcome.out))
        return outcome

    onnx.save(nets.uneven(), "model.onnx")
    feeds = [{"x": models.normal(1, 48, 256, seed=100 + number)} for number in range(4)]
    follow("quantise.md", [1, 2, 3], briefly, feeds=feeds)
    record = summary["accuracy"]
    assert summary["verified"] and summary["promoted"] and record["measured"]["snr"] >= record["goal"]["snr"] == 25
    assert record["held_out"] and record["samples"] == 2
    # Which formats are faster depends on the machine.
    assert record["formats"].get("touchy") != "int8"
    assert ('id="tradeoff"' in Path(summary["report"]).read_text()) == (len(summary["formats_tried"]) > 1)

    names = Prefect(prefect_url).finished_tasks(summary["flow_run_id"], "publish-net-small")
    assert "choose_formats-net-small" in names and sum(name.startswith("format-task-") for name in names) > 1
    data = mlflow().get_run(summary["mlflow_run_id"]).data
    assert (data.params["accuracy"], data.metrics["accuracy.snr"]) == ("snr=25", record["measured"]["snr"])
    table = Path(mlflow().download_artifacts(summary["mlflow_run_id"], "formats.json", str(tmp_path))).read_text()
    assert dict(json.loads(table)["data"]) == dict.fromkeys(("first", "touchy", "last"), "float32") | record["formats"]


def assert_computes(served, model):
    models.assert_matches(served.run(IMAGE), model, IMAGE)


def test_retune_once(command, servers):
    onnx.save(classifier(), "model.onnx")
    assert_computes(follow("retune.md", [1, 2], command)["model"], classifier())


@pytest.mark.slow
def test_retune_on_a_schedule(command, start, servers, prefect_url):
    def up(*arguments):
        server = start(*arguments, "--mlflow-port=0")
        server.wait_for(lambda: "Ready" in server.out + server.err)
        return 0, server.out, server.err

    onnx.save(classifier(), "model.onnx")
    load = follow("retune.md", [1, 2], command)["tvmflow"].load
    follow("retune.md", [3], up)
    deployment = Prefect(prefect_url).get("/deployments/name/retune/net")
    # Other tests share this server.
    httpx.delete(f"{prefect_url}/deployments/{deployment['id']}", timeout=300).raise_for_status()
    (schedule,) = deployment["schedules"]
    assert schedule["active"] and schedule["schedule"]["cron"] == "0 3 * * *"

    onnx.save(classifier(seed=1), "model.onnx")
    follow("retune.md", [4], command)
    assert_computes(load("models:/net@champion"), classifier(seed=1))
    follow("retune.md", [5], command)
    assert_computes(load("models:/net@champion"), classifier())


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW), id=page.name)
        for page in PAGES
        if page.parent.name != "guides" and commands(page)
    ],
)
def test_commands_work_as_written(page, command, servers):
    if page.name in TOOLS and not shutil.which(TOOLS[page.name]):
        pytest.skip(f"{TOOLS[page.name]} is not installed")
    onnx.save(classifier(), "model.onnx")
    onnx.save(ENCODER, "encoder.onnx")
    for words in commands(page):
        run(command, *words)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
