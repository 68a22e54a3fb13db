from jp2sieve.cli import main

main()
