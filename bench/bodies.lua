-- The events that the workloads send: shop orders, the same on every run. Each kind has `customer.tier`,
-- and `total` as its last key, which is the worst case for a lazy reader.

local t = require "support"

local bodies = { names = { "order", "pretty", "unicode", "numbers", "small" } }

local ENGLISH = {
  products = {
    "Phone case clear",
    "LED desk lamp",
    'Monitor arm 27"',
    "Merino wool socks",
    "Trail running shoes",
  },
  name = "Alex Example",
  street = "12 Example Street",
  note = "Leave at the front desk",
  items = 8,
}

local WORLD = {
  products = {
    "透明スマートフォンケース・耐衝撃",
    "Настольная лампа с диммером",
    "Μάλλινες κάλτσες πεζοπορίας",
    "트레일 러닝화 방수 🏃",
  },
  name = "Алексей Примеров",
  street = "東京都見本区見本町一丁目二番三号",
  note = ("受付に預けてください。ありがとうございます。🙂"):rep(7),
  items = 2,
}

---Returns a function like math.random(n), whose sequence does not depend on the Lua that runs it.
local function generator(seed)
  return function(n)
    seed = seed * 48271 % 2147483647
    return seed % n + 1
  end
end

local function tier(random)
  return ({ "gold", "silver", "basic" })[random(3)]
end

local function order(number, random, words)
  local items, total = {}, 0
  for i = 1, words.items do
    local quantity, price = random(4), random(5000) / 100
    local name = t.json.encode(words.products[random(#words.products)])
    local item = '{"sku":"SKU-%06d","name":%s,"qty":%d,"price":%g,"taxable":%s}'
    items[i], total =
      item:format(random(999999), name, quantity, price, random(4) > 1), total + quantity * price
  end
  return table.concat {
    ('{"orderId":"ord-%d","status":"created","currency":"EUR",'):format(number),
    ('"customer":{"id":"cus-%06d","name":"%s",'):format(random(999999), words.name),
    ('"email":"alex%d@example.com","tier":"%s"},'):format(
      number % 1000,
      number % 100 == 0 and "gold" or tier(random)
    ),
    ('"items":[%s],'):format(table.concat(items, ",")),
    ('"shipping":{"method":"express","street":"%s",'):format(words.street),
    '"city":"Berlin","postalCode":"10115","country":"DE"},',
    ('"tags":["web","promo"],"note":"%s","total":%g}'):format(words.note, total),
  }
end

local function indent(text)
  local out, depth, quoted, escaped = {}, 0, false, false
  for c in text:gmatch "." do
    if quoted then
      quoted, escaped = escaped or c ~= '"', not escaped and c == "\\"
    elseif c == '"' then
      quoted = true
    elseif c:find "%s" then
      c = ""
    elseif c == ":" then
      c = ": "
    elseif c == "}" or c == "]" then
      depth = depth - 1
      c = "\n" .. ("  "):rep(depth) .. c
    elseif c == "{" or c == "[" or c == "," then
      depth = depth + (c == "," and 0 or 1)
      c = c .. "\n" .. ("  "):rep(depth)
    end
    out[#out + 1] = c
  end
  return table.concat(out)
end

local DATA = {}

function DATA.order(number, random)
  return order(number, random, ENGLISH)
end

function DATA.pretty(number, random)
  return indent(order(number, random, ENGLISH))
end

function DATA.unicode(number, random)
  return order(number, random, WORLD)
end

function DATA.numbers(_, random)
  local samples = {}
  for i = 1, 120 do
    samples[i] = i % 3 == 0 and random(1e6) or ("%.4f"):format(random(2e6) / 1e4 - 100)
  end
  local text = '{"customer":{"tier":"%s"},"samples":[%s],"total":%d}'
  return text:format(tier(random), table.concat(samples, ","), random(300))
end

function DATA.small(number, random)
  local text = '{"orderId":"ord-%d","status":"created","currency":"EUR","customer":{"id":"cus-%06d",'
    .. '"name":"Alex Example","tier":"%s"},"items":[{"sku":"SKU-%06d","qty":%d,"price":19.99}],"total":%g}'
  return text:format(number, random(999999), tier(random), random(999999), random(9), random(30000) / 100)
end

---The fields of `count` events, one in ten a draft. `data` is raw JSON.
---@param body string One of `bodies.names`.
function bodies.events(body, count)
  local random, list = generator(20260115), {}
  for i = 1, count do
    local number = 99999 + i
    list[i] = t.event {
      id = ("%08x-ed2f-49d9-8a2f-%012x"):format(random(2 ^ 31 - 1), number),
      source = "/shop/orders",
      type = i % 10 == 0 and "com.example.order.draft" or "com.example.order.created",
      subject = "ord-" .. number,
      time = "2026-01-15T10:30:00.123Z",
      datacontenttype = "application/json",
      data = t.raw(DATA[body](number, random)),
    }
  end
  return list
end

local MEMBER = '{"specversion":"1.0","id":"$id","source":"$source","type":"$type","subject":"$subject",'
  .. '"time":"$time","datacontenttype":"$datacontenttype","data":'

---The request that carries these events as a batch, with their attributes in the order that SDKs write.
function bodies.batch(body, events)
  local members = {}
  for i, event in ipairs(events) do
    members[i] = MEMBER:gsub("%$(%a+)", event) .. event.data.text .. "}"
  end
  local request = t.batch(members)
  if body == "pretty" then request.body = indent(request.body) end
  return request
end

return bodies
