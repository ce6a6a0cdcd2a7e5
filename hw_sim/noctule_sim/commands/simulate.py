"""`noctule simulate`"""

import logging
import sys
from pathlib import Path

import click

MAX_PULSES = 10**11


@click.command()
@click.argument("scenario")
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="A .pdw, .csv or .parquet file.")
@click.option("--pulses", type=click.IntRange(1, MAX_PULSES), default=200_000, metavar="N", help="How many to make.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Another seed is another capture.")
def simulate(scenario: str, output: Path, pulses: int, seed: int) -> None:
    """Make a labelled capture of a scenario.

    SCENARIO is a TOML file, or one of low-overlap, high-overlap, same-type, pri-1, pri-2 and pri-3.
    """
    from noctule.files import write_pdws
    from noctule.pdw import Pdws
    from noctule_sim.scenario import load_scenario
    from noctule_sim.synthesis import blocks

    capture = blocks(load_scenario(scenario), pulses, seed)
    with click.progressbar(length=pulses, label=output.name, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:

        def counted(block: Pdws) -> Pdws:
            bar.update(len(block))
            return block

        written = write_pdws(output, map(counted, capture))
    ending = "" if written == pulses else ", after which every emitter had stopped"
    logging.getLogger("noctule").info("Wrote %s pulses to %s%s", f"{written:,}", output, ending)
