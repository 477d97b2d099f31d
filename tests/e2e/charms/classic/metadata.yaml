name: classic
summary: Reports what charmhelpers tells it
description: A charm in the style from before ops, with a link in hooks/ for each hook.
requires:
  db: sql
peers:
  cluster: classic
