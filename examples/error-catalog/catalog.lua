-- The order service's errors, by their X-Error-Id. One with `retry_after` may pass by itself.
return {
  E1042 = { reason = "out of stock", team = "warehouse" },
  E2001 = { reason = "card declined", team = "billing" },
  E3007 = { reason = "customer record locked", team = "accounts", retry_after = "5m" },
}
