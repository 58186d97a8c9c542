-- Follows docs/tutorial.md: writes the files that it shows, runs its commands, and compares their output with the
-- page's, where "..." stands for any text. Only the ports differ.
local markdown = require "support.markdown"
local t = require "support"

local function words_of(line)
  local words = {}
  for word in line:gmatch "%S+" do
    words[#words + 1] = word:match "^'(.*)'$" or word
  end
  return words
end

local function commands_of(text)
  local commands = {}
  for line in text:gmatch "(.-)\n" do
    if line:find "^%$ " then
      commands[#commands + 1] = { line = line:sub(3), shown = "" }
    else
      commands[#commands].shown = commands[#commands].shown .. line .. "\n"
    end
  end
  return commands
end

local function pattern_of(shown)
  local literal = ("\n" .. shown):gsub("\n%.%.%.\n", "..."):gsub("^\n", ""):gsub("%p", "%%%0")
  return "^" .. literal:gsub("%%%.%%%.%%%.", ".-") .. "$"
end

describe("the tutorial", function()
  local blocks = markdown.read("docs/tutorial.md").blocks
  local folder, servers, real_urls

  local function start(words, shown)
    local name, page_url = words[2], shown:match "http://[%d.:]+"
    local command = { t.program, unpack(words, 2) }
    table.insert(command, "--listen=127.0.0.1:0")
    servers[name] =
      t.spawn(command, { cwd = folder, env = { ORDERS_URL = servers.listen and servers.listen.url } })
    local line = servers[name]:wait_for "[^\n]*listening on [^\n]*\n"
    local url = line:match "http://[%d.:]+"
    servers[name].url, real_urls[page_url] = url, url
    return (line:gsub("http://[%d.:]+", page_url))
  end

  local function perform(command)
    local words = words_of(command.line)
    if words[1] == "cd" then
      folder = folder .. "/" .. words[2]
      return ""
    end
    assert.equal("weir", words[1])
    if words[2] == "listen" or words[2] == "run" then return start(words, command.shown) end
    for i, word in ipairs(words) do
      words[i] = real_urls[word] or word
    end
    local result = t.weir({ unpack(words, 2) }, { cwd = folder, env = { ORDERS_URL = false } })
    return result.stdout .. result.stderr
  end

  it("works as it is written", function()
    folder, servers, real_urls = t.temp_dir(), {}, {}
    for _, block in ipairs(blocks) do
      if block.file then
        t.files.write(folder .. "/" .. block.file, block.text)
      elseif block.language == "lua" then
        assert.equal(t.files.read(folder .. "/pipeline.lua"), block.text)
      else
        for _, command in ipairs(commands_of(block.text)) do
          local output = perform(command)
          assert(output:find(pattern_of(command.shown)), ("%s printed:\n%s"):format(command.line, output))
        end
      end
    end
    for _, id in ipairs { "order%-1", "order%-2", "order%-4" } do
      servers.listen:wait_for(id, "stdout")
    end
    t.lacks(servers.listen.stdout, "shop.review.requested")
  end)
end)
