# Chromium's WebDriver server, which starts a headless browser for each test. Exports WEBDRIVER_URL.
need chromium chromium
need chromedriver chromium-driver
free_port port
launch chromedriver env HOME="$data" TMPDIR="$data" chromedriver --port="$port"
await chromedriver 30 bash -c ": <>/dev/tcp/127.0.0.1/$port"
export WEBDRIVER_URL=http://127.0.0.1:$port
