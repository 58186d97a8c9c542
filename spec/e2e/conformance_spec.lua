-- The CloudEvents project's own sample events and HTTP cases.

local relay = require "support.relay"
local t = require "support"
local yaml = require "lyaml"

local deliver
setup(function()
  deliver = select(2, relay())
end)

local function trim(text)
  return text:match "^%s*(.-)%s*$"
end

-- Attributes as text, and the data's bytes.
local function read_samples(file)
  local samples = {}
  local function as_text(value)
    return value
  end
  for i, document in
    ipairs(yaml.load(t.read_shared("conformance/events/" .. file), { all = true, implicit_scalar = as_text }))
  do
    local attributes = document.ContextAttributes
    for name, value in pairs(attributes.Extensions or {}) do
      attributes[name] = trim(value)
    end
    attributes.Extensions = nil
    samples[i] = { attributes = attributes, bytes = document.Data }
  end
  return samples
end

local function with(attributes, changes)
  local fields = t.event(attributes)
  for name, value in pairs(changes) do
    fields[name] = value
  end
  return fields
end

describe("the public sample events", function()
  for file, count in pairs {
    ["v1.yaml"] = 2,
    ["v1_minimum.yaml"] = 6,
    ["v03.yaml"] = 1,
    ["v03_minimum.yaml"] = 6,
  } do
    it("of " .. file .. " pass through in both modes, in and out", function()
      local samples = read_samples(file)
      assert.equal(count, #samples)
      for _, sample in ipairs(samples) do
        -- Those that name no content type hold JSON.
        local attributes = with(
          sample.attributes,
          { datacontenttype = sample.attributes.datacontenttype or "application/json" }
        )
        local is_json = attributes.datacontenttype:find "json"
        local expected = with(
          attributes,
          { specversion = "1.0", data = is_json and t.json.decode(sample.bytes) or sample.bytes }
        )
        for _, way in ipairs { "binary", "structured" } do
          local binary = t.binary(with(attributes, { data = sample.bytes }))
          local structured =
            t.structured(with(attributes, { data = is_json and t.raw(sample.bytes) or sample.bytes }))
          assert.same(expected, deliver(way, binary):event())
          assert.same(expected, deliver(way, structured):event())
        end
        assert.equal(
          sample.bytes,
          deliver("binary", t.binary(with(attributes, { data = sample.bytes }))).body
        )
      end
    end)
  end
end)

-- Each scenario of the Gherkin file, once for each of its example content types.
local function read_scenarios()
  local scenarios = {}
  local feature = t.read_shared "conformance/http-protocol-binding.feature" .. "\nScenario Outline:"
  for outline, examples in feature:gmatch "(Given an HTTP request.-)Examples:(.-)Scenario Outline:" do
    for kind in examples:gmatch "| (application/[^|]-) *|" do
      scenarios[#scenarios + 1] = outline:gsub("<contentType>", kind)
    end
  end
  return scenarios
end

local function parse_scenario(scenario)
  local text, rows, data = scenario:match '"""\n(.-)"""(.-)"""(.-)"""'
  local head, body = text:match "^(.-)\n\n(.*)$"
  local request, expected = { headers = {}, body = trim(body) }, { data = t.json.decode(data) }
  for name, value in head:gmatch "\n *([%w-]+): ([^\n]*)" do
    if name ~= "Content-Length" then request.headers[name] = value end
  end
  for name, value in rows:gmatch "| *(%w+) *| ([^|]-) *|" do
    if name ~= "key" then expected[name] = value end
  end
  return request, expected
end

describe("the public HTTP cases", function()
  it("are read as the events that they mean", function()
    local scenarios = read_scenarios()
    assert.equal(4, #scenarios)
    for _, scenario in ipairs(scenarios) do
      local request, expected = parse_scenario(scenario)
      assert.same(expected, deliver("structured", request):event())
      assert.same(expected, deliver("binary", request):event())
    end
  end)
end)
