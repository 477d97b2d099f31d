options:
  title: {type: string, default: Untitled}
  ratio: {type: float, default: 1}
  licence: {type: secret}
