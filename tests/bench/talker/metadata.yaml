name: talker
summary: Exchanges a value with each related unit
provides:
  out: talk
requires:
  in: talk
resources:
  payload:
    type: file
    filename: payload
