local Site = require "cluster.site"
local t = require "support"

it("while every server is away weir answers 503, and it resumes when they are back", function()
  local site = Site.start()
  site:amid_deliveries(function()
    for _, server in ipairs(site.servers) do
      server:kill()
    end
  end)
  local gone, statuses = t.now(), {}
  t.wait_until("answers during the outage", function()
    statuses = {}
    for _, answer in ipairs(site.answers) do
      if answer.sent > gone then table.insert(statuses, answer.status) end
    end
    return #statuses >= 100
  end)
  table.sort(statuses)
  assert.same({ 503, 503 }, { statuses[1], statuses[#statuses] })
  for _, weir in ipairs(site.weirs) do
    weir:get("/readyz"):expect(503)
    assert.is_false(weir:status().queue_healthy)
  end

  site.servers:rejoin(site.servers, Site.STREAMS)
  site:wait_for_commits(site.weirs, t.now())
  site:balance(site.weirs[1])
end)
