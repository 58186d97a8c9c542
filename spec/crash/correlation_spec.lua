-- kill -9 under load, for joins, order and blobs.

local driver = require "crash.driver"
local flaky = require "crash.flaky"
local t = require "support"

local RETRY = 'local retry = { base = "2ms", cap = "20ms", attempts = 1000 } '

describe("after many kills", function()
  it("each acknowledged part is in one group, which completed or expired, once", function()
    -- Each run of a callback makes a new id, so one that committed twice would show.
    local pipeline = [[
      local out = weir.sink("out", { url = weir.env "OUT", retry = retry })
      local function report(name)
        return function(got, key)
          local ids = {}
          for i, ev in ipairs(got) do ids[i] = ev.id end
          out:send { type = name, subject = key, data = ids }
        end
      end
      weir.join("j", {
        by = "key", within = "40ms", collect = "*", count = 3, complete = report "complete", expired = report "expired",
      })
    ]]
    local out, key_of = flaky(1), {}
    local run = driver.new(t.server(RETRY .. pipeline, { env = { OUT = out } }), function(n, random)
      key_of["p" .. n] = n % 10 == 0 and "alone" .. n or "k" .. math.floor(n / 20) .. "-" .. random(3)
      return { id = "p" .. n, key = key_of["p" .. n] }
    end)
    run:crash(10)
    local status = run:finish()

    local group_of, kinds = {}, {}
    for _, group in ipairs(out.taken) do
      kinds[group.type] = true
      assert.equal(group.type == "complete", #group.data == 3)
      for _, id in ipairs(group.data) do
        assert.same({ key_of[id], group_of[id] or group.id }, { group.subject, group.id })
        group_of[id] = group.id
      end
    end
    for id in pairs(run.acknowledged) do
      assert(group_of[id], id .. " is lost")
    end
    assert.same({ complete = true, expired = true }, kinds)
    assert.same({ 0, 0 }, { status.joins.j.open_groups, status.joins.j.dead })
  end)

  for _, batch in ipairs { "nil", "{ count = 4, wait = 0 }" } do
    it("a key's events have arrived in order, with batch = " .. batch, function()
      local out = flaky(2)
      local pipeline =
        'weir.on("*", weir.sink("out", { url = weir.env "OUT", retry = retry, order_by = "key", batch = %s }))'
      local server = t.server(RETRY .. pipeline:format(batch), { env = { OUT = out } })
      local run = driver.new(server, function(n, random)
        return { id = tostring(n), key = "k" .. random(8), data = { n } }
      end, { connections = 1, requests = 12 })
      run:crash(8)
      run:finish()

      local latest, found = {}, {}
      for _, event in ipairs(out.events) do
        local n = event.data[1]
        assert(n >= (latest[event.key] or 0), ("%d came after %s"):format(n, latest[event.key]))
        latest[event.key] = n
      end
      for _, event in ipairs(out.taken) do
        found[event.id] = event.data
      end
      assert.is_true(0 < run:check(function(event)
        return { [event.id] = event.data }
      end, found))
    end)
  end

  it("each reference that was sent leads to its whole blob", function()
    local pipeline = [[
      local blobs = weir.blobs("b", { dir = "blobs", url = "http://gw.test/blobs" })
      weir.on("*", weir.sink("out", { url = weir.env "OUT", retry = retry, claim_check = { store = blobs, over = 100 } }))
    ]]
    local out = flaky(3)
    local run = driver.new(t.server(RETRY .. pipeline, { env = { OUT = out } }), function(n, random)
      return { id = "e" .. n, data = { ("<" .. n .. ">"):rep(random(2) == 1 and 1 or 3000) } }
    end, { requests = 8, batch = 4 })
    run:crash(8)
    run:finish()

    local found, references = {}, 0
    for _, event in ipairs(out.taken) do
      found[event.id] = event.data or run.server:get(event.dataref:match "/blobs/.*"):expect(200):json()
      references = references + (event.dataref and 1 or 0)
    end
    assert.is_true(references > 0)
    run:check(function(event)
      return { [event.id] = event.data }
    end, found)
  end)
end)
