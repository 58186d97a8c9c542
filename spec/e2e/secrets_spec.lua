-- A secret in every place that takes one, every one of those made to fail, and no secret in any output.

local openssl = require "support.openssl"
local t = require "support"

local MARK = "hush"

local PIPELINE = [[
  local function secret(name) return weir.secret "SECRET" .. name end
  local refusing, closed = weir.env "REFUSING", weir.env "CLOSED"
  local function with_user(url) return (url:gsub("^http://", "")) end
  weir.config { auth = { bearer = secret "bearer" } }

  local triage = weir.sink("triage", { url = weir.env "TRIAGE" })
  for place, url in pairs { refusing = refusing, closed = closed } do
    for kind, options in pairs {
      path = { url = url .. "/" .. secret "path" },
      query = { url = url .. "/?key=" .. secret "query" },
      user = { url = "http://me:" .. secret "password" .. "@" .. with_user(url) },
      list = { url = { url .. "/" .. secret "one", url .. "/" .. secret "two" } },
      header = { url = url, headers = { authorization = "Bearer " .. secret "header" } },
      signed = { url = url, sign = weir.sign.standard(secret "sign") },
      oauth2 = {
        url = url,
        oauth2 = { token_url = url .. "/" .. secret "token", client_id = "me", client_secret = secret "client" },
      },
    } do
      local name = place .. "-" .. kind
      if kind ~= "list" and kind ~= "signed" then
        local service = weir.service(name, options)
        weir.on("call", function()
          local res, err = service:get("/x", { query = { key = secret "call" }, headers = { key = secret "call" } })
          weir.log.warn(res and res.status or err)
          weir.reply { type = "called", data = { err = err, service = tostring(service) } }
        end)
      end
      options.retry = { attempts = 1 }
      weir.on("send", weir.sink(name, options))
      options.retry = { base = "1h" }
      weir.on("send", weir.sink(name .. "-waiting", options))
      options.retry, options.dead_letter = { attempts = 1 }, { to = triage }
      weir.on("send", weir.sink(name .. "-triaged", options))
    end
    for kind, options in pairs {
      s3 = { s3 = { endpoint = url, bucket = "b", access_key = "me", secret_key = secret "s3" } },
      remote = { url = url .. "/blobs", headers = { key = secret "remote" } },
    } do
      local blobs = weir.blobs(place .. "-" .. kind, options)
      weir.on("call", function(ev)
        if kind == "remote" then ev.dataref = url .. "/blobs/x" end
        local _, err = blobs[kind == "s3" and "offload" or "load"](blobs, ev)
        weir.reply { type = "called", data = { err = err } }
      end)
    end
  end
  weir.blobs("own", { dir = "blobs", url = "http://localhost/blobs", token = secret "blobs" })
  weir.webhook("/hook", { verify = weir.verify.github(secret "github") }, print)

  local key, store = secret "key", weir.store("store", {})
  for name, misuse in pairs {
    log = function() print(key, { key }); weir.log.error("key: " .. key) end,
    throw = function() error(key) end,
    throw_text = function() error("key: " .. key) end,
    format = function() error(("%s"):format(key)) end,
    reject = function() return weir.reject(400, "key: " .. key) end,
    drop = function() return weir.drop(key) end,
    result = function() return key end,
    attribute = function(ev) ev.key = key; weir.reply(ev) end,
    data = function() weir.reply { type = "x", data = { key = key } } end,
    raw = function(ev) ev.raw = key; weir.reply(ev) end,
    set = function(ev) ev:set("key", key); weir.reply(ev) end,
    json = function() error(weir.json.encode { key }) end,
    text = function() error(weir.text(key)) end,
    label = function() weir.count("uses", { key = key }) end,
    stored = function() store:set("key", key); error(store:get "key") end,
    address = function(ev) triage:send(ev, { path = "/" .. key }) end,
  } do
    weir.on("misuse." .. name, misuse)
  end
]]

describe("a secret", function()
  it("shows in no log, answer, status, tap, metric, dead letter or file", function()
    local refusing, triage, metrics = t.receiver(403), t.receiver(), t.free_port()
    local server = t.start(PIPELINE, {
      env = {
        SECRET = MARK,
        REFUSING = refusing,
        CLOSED = "http://127.0.0.1:" .. t.free_port(),
        TRIAGE = triage,
      },
      flags = { ["log-level"] = "debug", metrics = "127.0.0.1:" .. metrics },
    })
    local tap = t.spawn({ t.program, "tap", "--data", "--data-dir", server.data_dir }, { any_exit = true })
    local function send(kind, token)
      local path = "/?access_token=" .. MARK .. (token or "bearer")
      return tostring(server:binary({ type = kind, data = { n = 1 } }, { path = path }))
    end
    t.wait_until("the tap", function()
      send "unmatched"
      return tap.stdout:find "unmatched"
    end)

    local seen = { send "send", send "call", send("send", "wrong"), tostring(server:post "/hook") }
    t.contains(seen[2], '"called"')
    for name in PIPELINE:gmatch "([%w_]+) = function" do
      seen[#seen + 1] = send("misuse." .. name)
    end
    seen[#seen + 1] = t.json.encode(triage:wait_for(14))
    t.contains(table.concat(t.pluck(refusing.requests, "head")), MARK .. "path")

    local function note(result)
      assert.equal(0, result.code, result.stderr)
      seen[#seen + 1] = result.stdout .. result.stderr
    end
    note(server:cli "reload")
    note(server:cli "status")
    note(server:cli("status", "--json"))
    note(server:cli("dlq", "list"))
    note(server:cli("dlq", "list", "--json"))
    note(server:cli("dlq", "show", seen[#seen]:match '"id":(%d+)'))
    note(server:cli("sink", "peek", "closed-path-waiting"))
    note(server:cli("check", server.file))
    note(server:cli("check", server.file, "--json"))
    seen[#seen + 1] = t.client(metrics):get("/metrics"):expect(200).body
    server:stop()
    tap:stop()
    seen[#seen + 1] = server:log()
    seen[#seen + 1] = tap.stdout .. tap.stderr
    for _, path in ipairs(t.files.list(server.data_dir)) do
      seen[#seen + 1] = t.files.read(path)
    end
    for _, text in ipairs(seen) do
      local at = text:find(MARK, 1, true)
      assert.is_nil(at and text:sub(math.max(at - 300, 1), at + 100))
    end
  end)

  it("is masked in a dead letter when the receiver quotes it", function()
    local triage = t.receiver()
    local quoting = t.receiver(function(request)
      local quote = ("%s %s %s"):format(request.path, request.headers["x-key"], request.headers.authorization)
      return { status = 403, headers = { ["kne-quote"] = quote }, body = quote }
    end)
    local server = t.start(
      [[
      weir.on("*", weir.sink("out", {
        url = weir.env "OUT" .. "/v1/" .. weir.secret "SECRET",
        headers = { ["x-key"] = "Key " .. weir.secret "SECRET" .. "/+x=" },
        oauth2 = { token_url = weir.env "TOKENS", client_id = "me", client_secret = "mine" },
        dead_letter = { to = weir.sink("triage", { url = weir.env "TRIAGE" }) },
      }))
    ]],
      {
        env = {
          SECRET = "hush-hush",
          OUT = quoting,
          TRIAGE = triage,
          TOKENS = t.receiver { status = 200, json = { access_token = "hush.token", token_type = "Bearer" } },
        },
      }
    )
    server:binary():expect(202)
    local letter = triage:wait_for(1)[1]
    assert.matches("^%*+ Key %*+ Bearer %*+$", letter.quote)
    assert.equal(openssl.base64(letter.quote), letter.knativeerrordata)
  end)

  it("shows in no error at load", function()
    for _, source in ipairs {
      'weir.sink("a", { url = key })',
      'weir.sink("a", { url = "http://a:" .. key })',
      'weir.sink("a", { url = url, headers = { a = key .. "\\n" } })',
      'weir.sink("a", { url = url, timeout = key })',
      'weir.sink("a", { url = url, tls = { ca = key } })',
      'weir.sink("a", { url = url, oauth2 = { token_url = key, client_id = "a", client_secret = key } })',
      'weir.sink("a", { url = url, sign = weir.sign.standard(key .. "!") })',
      "weir.sink(key, { url = url })",
      'weir.blobs("a", { s3 = { endpoint = "http://a/?" .. key, bucket = "b", access_key = "a", secret_key = "a" } })',
      'weir.config { auth = { bearer = key .. " x" } }',
      "weir.config { auth = key }",
      "weir.on(key, print)",
      "weir.read_file(key)",
    } do
      local prelude = 'local key, url = weir.secret "SECRET", "https://localhost"; '
      local process = t.server(prelude .. source, { env = { SECRET = MARK } }):spawn()
      assert.equal(1, process:wait(), source)
      t.lacks(process.stderr, MARK)
    end
  end)
end)
