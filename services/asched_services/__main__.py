from asched_services.cli import main

main(prog_name="asched")
