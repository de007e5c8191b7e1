"""Writes the fixtures of one release, with that release installed: python make.py VERSION

Never run it again for a version that is there. Later releases must open those very bytes.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import memrig
from memrig.conformance import tiny_host
from memrig.discovery import MECHANISMS, providers
from memrig_harness.cli import app

FACTS = "subject,relation,object\nOrvane,river,Tull\nTull,source,Essary\nPell,anthem,Ebb\n"
TRIPLES = [tuple(line.split(",")) for line in FACTS.splitlines()[1:]] + [("Pell", "anthem", "Flow")]
TAGGED = {"corpus": 16, "rehearsals": 8, "head_epochs": 1, "head_width": 8}
SLOTS = {"slots": 8, "key_size": 8, "value_size": 8}
SMALL = {
    "kv_anticollapse": SLOTS,
    "goal5": SLOTS,
    "goal4": {"parameters": 256},
    "aerm_control": {"head_width": 8},
    "addressed": {"rehearsals": 8},
    "aerm": TAGGED,
    "prime_route": TAGGED,
    "pkm": {"epochs": 1, "sub_keys": 8, "top_k": 4},
    "lora": {"epochs": 1, "rank": 1},
}


def harness(*arguments):
    assert app.main([str(each) for each in arguments]) == 0


def run(name, mechanism, *arguments):
    fixed = ["--model", "model", "--set", "max_new_tokens=4", "--panels", "recall,composition"]
    harness("run", "--mechanism", mechanism, "--out", f"folders/{name}", *fixed, *arguments)


def main(version):
    assert memrig.__version__ == version
    os.environ["MEMRIG_CACHE"] = tempfile.mkdtemp()
    (folder := Path(__file__).parent / version).mkdir()
    os.chdir(folder)
    host = tiny_host(hidden_size=16, intermediate_size=16, head_dim=4)
    host.model.save_pretrained("model")
    host.chat.tokenizer.save_pretrained("model")
    replies = {}
    for name in providers(MECHANISMS):
        settings = SMALL.get(name, {})
        with memrig.attach(host.model, host.chat.tokenizer, name, **settings) as memory:
            memory.write(TRIPLES, repeats="update")
            memory.save(f"memories/{name}.safetensors")
            (reply,) = memory.memory.generate(["What is the anthem of Pell?"], max_new_tokens=4)
            replies[name] = reply.tokens
    Path("replies.json").write_text(json.dumps(replies))
    Path("facts.csv").write_text(FACTS)
    Path("more.csv").write_text("subject,relation,object\nSkel,flag,Vermilion\n")
    run("generated", "sieve", "--limit", 2)
    run("file", "bm25", "--world", "facts.csv")
    shutil.copytree("folders/file", "folders/changed")
    harness("write", "folders/changed", "more.csv")
    harness("forget", "folders/changed", "record-2")
    for page in Path("folders").glob("*/report.html"):
        page.unlink()
    for results in Path("folders").glob("*/results.json"):  # where this checkout lies is no part
        results.write_text(results.read_text().replace(str(Path.cwd()), "/elsewhere"))


if __name__ == "__main__":
    main(sys.argv[1])
