from emuherd_worker.cli import main

main()
