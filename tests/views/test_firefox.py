"""The exported file in Debian's Firefox. Playwright drives only its own build, so this speaks BiDi."""

import json
import re
import subprocess
from contextlib import closing
from itertools import count

import pytest
import websocket
from browsing import PATIENCE_SECONDS
from exploring import lowered

import tfviz

pytestmark = pytest.mark.needs_firefox

SEEN = """(async () => {
  const shown = async (selector) => {
    while (!document.querySelector(selector)) await new Promise((done) => setTimeout(done, 50));
    return document.querySelector(selector);
  };
  const box = await shown(".box.selected");
  const seen = [box.dataset.name, box.getBoundingClientRect().width > 50];
  [...document.querySelectorAll("[role=tab]")].at(-1).click();
  seen.push((await shown(".outcome .badge")).textContent);
  return JSON.stringify(seen);
})()"""


@pytest.fixture
def firefox(tmp_path):
    """A function that sends one command, and gives its result."""
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = ["firefox-esr", "--headless", "--profile", tmp_path, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            options = {"timeout": PATIENCE_SECONDS, "suppress_origin": True, "http_no_proxy": ["*"]}
            with closing(websocket.create_connection(f"{address}/session", **options)) as connection:
                numbers = count()

                def send(method, **params):
                    connection.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
                    return json.loads(connection.recv())["result"]

                send("session.new", capabilities={})
                yield send
        finally:
            process.terminate()


def test_a_pasted_link_opens_on_its_op_and_the_comparison_shows(firefox, tmp_path):
    run = lowered(repair=True)
    tfviz.compare(lowered(), run).to_html(tmp_path / "report.html")
    link = (
        f"{(tmp_path / 'report.html').as_uri()}#step=0&tab=graph&op={run.steps[0].ops('tf.Softmax')[3].index}"
    )
    context = firefox("browsingContext.create", type="tab")["context"]
    firefox("browsingContext.navigate", context=context, url=link, wait="complete")
    seen = firefox("script.evaluate", expression=SEEN, target={"context": context}, awaitPromise=True)
    assert json.loads(seen["result"]["value"]) == ["tf.Softmax", True, "partial"]
