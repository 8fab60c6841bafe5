from tribranch.cli import main

main()
