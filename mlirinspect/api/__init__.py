"""The verbs: source, capture, diagnosis, report. The command line is a thin shell over them."""
