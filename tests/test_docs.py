import doctest
import importlib
import re
import runpy

from helpers import ROOT


def test_the_api_reference_is_that_of_the_docstrings():
    page = "\n\n".join(runpy.run_path(str(ROOT / "tools/api_reference.py"))["entries"]())
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == f"{page}\n", "Run `make api`."


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, (page, path, anchor)


def test_the_docstrings_examples_run():
    sources = [p for p in (ROOT / "gslbnn_stan").rglob("*.py") if ">>> " in p.read_text("utf-8")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in sources]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(each.attempted for each in results) >= len(names) > 0
    assert not any(each.failed for each in results)
