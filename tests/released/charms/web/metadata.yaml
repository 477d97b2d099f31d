name: web
summary: Shows its config, its secret and its relation's data in its status
requires: {db: sql}
