# Keeps the shop's caches and map in sync with MySQL or MariaDB. See docs/sync.md.
name: shop
source:
  url: mysql://sync@127.0.0.1:3306/shop
  password_env: SYNC_PASSWORD
target:
  url: redis://127.0.0.1:6379
  prefix: "shop:"
metrics: 127.0.0.1:9121
rules:
  # The server passes this on to nginx and to each process.
  - table: shops
    cache: shops
    key: ${id}
  # changes.go reads this.
  - table: shops
    action: stream
    key: "changes:shops"
    columns: [id, longitude, latitude]
    maxlen: 10000
