credentials:
  lab:
    default-credential: ops
    default-region: one
    ops:
      auth-type: userpass
      username: 1.10
      password: |
        two
         lines
      note: >-
        folded
        text
      others: '~ [a]: #'
