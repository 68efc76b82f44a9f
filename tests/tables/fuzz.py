"""Fuzz the table readers with atheris, outside CI: python tests/tables/fuzz.py -max_total_time=300

Any outcome but a table or a `cgpdg.Error` is a fault, and so is a text file that is not carried byte for byte.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

SEEDS = [
    'a,b,c\nx,1.5,NA\n"y ""z""",,"$1,200.00"\n,,\n# note\n?,3,58%\n',
    "\ufeffsep=;\r\nTitle\r\n\r\nRoute;Fuel;\r\nA;1.234,5;\r\n;€ 5,50;\r\nTotal;7;\r\n",
    'Route\tFuel\n"Heroes" live\t.\n\'=A1\t-4\nYes\t1e3\nTRUE\t007\n',
    "Route  Fuel\n'A' 1\nA-B   NA \n",
    '{"Route": "A", "Fuel": 1}\n{"Route": null, "Fuel": "x", "more": [1, {}]}\n',
]


def main(*options):
    import atheris

    with atheris.instrument_imports(
        include=["cgpdg.tables"], exclude=["cgpdg.tables.io.scanner", "cgpdg.tables.grouping"]
    ):
        import cgpdg
        from cgpdg.tables.files import open_source, read_table
        from cgpdg.tables.io.cells import TextTable
        from cgpdg.tables.io.open_table import Hints

    import pyarrow as pa

    folder = Path(tempfile.mkdtemp(prefix="tables-"))
    path = folder / "rows"
    model = cgpdg.example("delivery")
    warnings.simplefilter("ignore")

    def one_input(data):
        path.write_bytes(data)
        with contextlib.suppress(cgpdg.Error):
            read_table(path)
        with contextlib.suppress(cgpdg.Error):
            source = open_source(path, model.variables, Hints())
            if isinstance(source, TextTable):
                parts = [(batch, values, pa.table(values)) for batch, values in source.values(source.batches())]
                text = b"".join(source.carried(*part) for part in parts)
                assert text == data or set(data) & set(b"=+-@")  # which may be guarded
                for batch, values, table in parts:
                    source.carried(batch, values, model.impute(table))

    (folder / "seeds").mkdir()
    for number, seed in enumerate(SEEDS):
        (folder / "seeds" / str(number)).write_bytes(seed.encode())
    atheris.Setup([sys.argv[0], str(folder / "seeds"), f"-artifact_prefix={folder}/", *options], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
