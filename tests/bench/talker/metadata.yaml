name: talker
summary: Exchanges a value with each related unit
provides:
  out:
    interface: talk
requires:
  in:
    interface: talk
resources:
  payload:
    type: file
    filename: payload
