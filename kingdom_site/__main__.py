from kingdom_site.cli import main

main()
