name: shop
profile: shop

vars:
  # The name of the Tidegate source, which is also its schema.
  source: shop

flags:
  send_anonymous_usage_stats: false
