local weir = require "weir"

-- A large result needs more than the usual 250ms of CPU time.
weir.config { dedupe = "24h", limits = { cpu = "5s" } }

local rows = weir.sink("rows", { url = weir.env "ROWS_URL", batch = true })

weir.on("db.query.result", function(ev)
  local name, result = ev:get "table", ev:get "rows"
  if type(name) ~= "string" or type(result) ~= "table" then
    return weir.reject(422, "a result needs a table and rows")
  end

  for number, row in ipairs(result) do
    if type(row) ~= "table" or row.id == nil or row.id == weir.null then
      return weir.reject(422, "row " .. number .. " has no id")
    end
    -- Unlike Lua's own `..`, weir.text keeps every digit of a long key.
    local key = name .. "/" .. weir.text(row.id)
    rows:send(ev:child({ type = "db.row", subject = key, data = row }, key))
  end
end)
