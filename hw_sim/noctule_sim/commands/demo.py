"""`noctule demo`"""

import click


@click.command()
def demo() -> None:
    """Run the whole chain on this machine: simulate, train, replay over UDP, classify, and receive on the ground."""
    from noctule_sim.demo import run_demo

    run_demo()
