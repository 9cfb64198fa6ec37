"""The `carfluent` command's entry, which minds signals before it loads anything."""

from carfluent_ros.system.shutdown import ShutdownHandler


def main() -> None:
    ending = ShutdownHandler()
    from carfluent_ros.cli.main import run_command

    ending.run_with_cleanup(run_command)


if __name__ == "__main__":
    main()
