from abplatform.cli import main

main()
