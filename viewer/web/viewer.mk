# The web page is one document with its style and scripts inside, which analysis/export/html.c
# embeds. D3's hierarchy module lays out the flame graph; D3_HIERARCHY may name another copy of it.
D3_HIERARCHY ?= /usr/share/nodejs/d3-hierarchy/dist/d3-hierarchy.min.js
WEB_SCRIPTS := $(patsubst %,viewer/web/%.js,support data counts list timeline flame table source \
  instructions detail header main)
WEB_PAGE := $(BUILD)/objects/viewer/web/page.html

BUILD_PACKAGES += node-d3-hierarchy
PACKAGES_test += chromium chromium-driver python3-selenium
PACKAGES_bench += chromium chromium-driver python3-selenium
PACKAGES_lint += eslint node-typescript
LINTERS += lint-web

$(D3_HIERARCHY): | $(LIBRARIES)/compile
$(WEB_PAGE): viewer/web/page.html viewer/web/page.css $(D3_HIERARCHY) $(WEB_SCRIPTS) | goal-packages
	@mkdir -p $(@D)
	@echo "PAGE $@"
	@sed -e '/^\/\* style \*\/$$/r viewer/web/page.css' -e '/^\/\/ library$$/r $(D3_HIERARCHY)' \
	  $(foreach script,$(WEB_SCRIPTS),-e '/^\/\/ scripts$$/r $(script)') $< >$@

$(BUILD)/objects/analysis/export/html.o: $(WEB_PAGE)
$(BUILD)/objects/analysis/export/html.o: private override CPPFLAGS += -DPAGE_TEMPLATE='"$(WEB_PAGE)"'

# Only Debian's own Node.js looks for Debian's modules unasked.
lint-web: export NODE_PATH = /usr/share/nodejs:/usr/lib/nodejs
lint-web:
	eslint --format unix viewer/web
	eslint --format unix --config viewer/web/.eslintrc.json --env node $(wildcard tests/*/*.js)
	tsc --project viewer/web
