from stream_learner_cli.main import main

main()
