import click
from click.shell_completion import get_completion_class

PROGRAM = "kueue-gc"
COMPLETE_VARIABLE = "_KUEUE_GC_COMPLETE"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and flags.

    \b
    Examples:
      eval "$(kueue-gc completion bash)"    in ~/.bashrc
      eval "$(kueue-gc completion zsh)"     in ~/.zshrc, after compinit
      kueue-gc completion fish > ~/.config/fish/completions/kueue-gc.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, PROGRAM, COMPLETE_VARIABLE).source())
