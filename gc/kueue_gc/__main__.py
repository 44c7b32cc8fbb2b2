from kueue_gc.app.main import main

main()
