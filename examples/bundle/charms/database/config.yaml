options:
  schema-version:
    type: string
    default: "1.0"
    description: The version that it tells its clients.
