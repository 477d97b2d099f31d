dump: {description: Logs a line and gives a result}
