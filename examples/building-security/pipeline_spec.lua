local test = require "weir.test"

describe("building security", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { ALARMS_URL = "http://alarms" } })
  end)

  local function through_gateway(label, value, event)
    local gateway =
      test.load("gateway.lua", { env = { LABEL = label, VALUE = value, UPSTREAM_URL = "http://up" } })
    gateway:send(event)
    return gateway.sinks.upstream.events[1]
  end

  local function sense(what, building, room)
    local event = { type = "sensor." .. what, source = "/" .. what }
    event = through_gateway("building", building, through_gateway("room", room, event))
    assert.equal(202, p:send(event).status)
  end

  it("raises one alarm for a door and a motion in one room, with a restart between them", function()
    sense("door.opened", "hq", "vault")
    p:advance "29s"
    p:restart()
    sense("motion", "hq", "vault")
    p:advance "1h"
    assert.equal(1, #p.sinks.alarms.events)
    local alarm = p.sinks.alarms.events[1]
    assert.same({ "hq", "vault", "/motion" }, { alarm.building, alarm.room, alarm.data.motion })
  end)

  it("raises none for another room, another building, or half a minute later", function()
    sense("door.opened", "hq", "vault")
    sense("motion", "hq", "lobby")
    sense("motion", "depot", "vault")
    p:advance "30s"
    sense("motion", "hq", "vault")
    p:advance "1h"
    assert.same({ 0, 0 }, { #p.sinks.alarms.events, #p.dead })
  end)
end)
