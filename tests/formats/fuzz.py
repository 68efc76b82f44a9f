"""Fuzz one parser with atheris, outside CI: python tests/formats/fuzz.py bif -max_total_time=300

The parsers are native, bif, dsc, hugin, netica, xmlbif, xdsl, uai, evidence and bnlearn.
Any outcome but a model that we can save, or a `cgpdg.Error`, is a fault. Its input is left in the temporary folder
that the run names. With `CGPDG_DATA` set, the small public files are seeds too.
"""

import contextlib
import importlib
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

TAKE_BYTES = ("native", "xmlbif", "xdsl", "bnlearn")


def seeds(target, module):
    from cgpdg import Categorical, Error, Network, example, formats
    from cgpdg.core.file_access import read_bytes

    if target == "evidence":
        yield from (b"2 0 1 7 0", b"1\n1 3 1 # a case")
        return
    public = Path(os.environ["CGPDG_DATA"]).rglob("*") if os.environ.get("CGPDG_DATA") else ()
    for path in [*Path(__file__).parent.rglob("*"), *public]:
        if formats.READ.get(path.suffix) == target and 0 < path.stat().st_size < 4000:
            yield read_bytes(path)
    numbered = Network({"A": Categorical([0, 1], [1, 0])})
    if target not in map(formats.READ.get, formats.WRITTEN):
        return
    for model in (example("asia"), example("waste"), numbered):
        with contextlib.suppress(Error):
            yield module.write(model)


def dictionary(modules):
    """The words that the parser looks for, and numbers that are hard on it."""
    source = "".join(Path(module.__file__).read_text() for module in modules)
    words = set(re.findall(r'"([\w@#]{2,20})"', source))
    return "".join(f'"{word}"\n' for word in words | {"nan", "inf", "1e999", "1e308", "-1", "999999999", "[]", "null"})


def main(target, *options):
    import atheris

    with atheris.instrument_imports(include=["cgpdg.formats"]):
        import cgpdg
        from cgpdg.formats import native

        module = importlib.import_module(f"cgpdg.formats.{'uai' if target == 'evidence' else target}")
    asia = cgpdg.example("asia")
    if target == "bnlearn":
        importlib.import_module("rdata")  # so that the first input is not timed with it

    def one_input(data):
        content = data if target in TAKE_BYTES else data.decode(errors="replace")
        try:
            read = module.read_evidence(content, asia) if target == "evidence" else module.read(content)
        except cgpdg.Error:
            return
        if target != "evidence":
            native.write(read)

    run(target, one_input, seeds(target, module), [module], options)


def run(target, one_input, corpus, modules, options):
    """Mutate the corpus with the modules' words, and give each result to `one_input`."""
    import atheris

    import cgpdg

    warnings.simplefilter("error")
    warnings.simplefilter("ignore", cgpdg.Notice)
    cgpdg.set_memory_limit("50MB")
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{target}-"))
    (folder / "corpus").mkdir()
    for i, seed in enumerate(corpus):
        (folder / "corpus" / str(i)).write_bytes(seed)
    (folder / "words").write_text(dictionary(modules))
    ours = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", "-max_len=6000", "-timeout=20"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), "-print_final_stats=1", *ours, *options], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
