from emuherd_coordinator.cli import main

main()
