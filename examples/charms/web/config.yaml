options:
  title:
    type: string
    default: Hello from coven
    description: The heading of the page.
  port:
    type: int
    default: 0
    description: The TCP port to listen on. With 0, each unit picks a free one.
