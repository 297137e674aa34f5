from mlirinspect.cli import main

main()
