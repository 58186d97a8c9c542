local weir = require "weir"

for _, name in ipairs { "dead", "healthy" } do
  local url = weir.env(name:upper() .. "_URL")
  weir.on({ request_path = "/" .. name }, weir.sink(name, { url = url, batch = true, max_backlog = "8GB" }))
end
