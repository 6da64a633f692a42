# The recorder, with a stand-in for the part of this host that writes the records.
$(BUILD)/tests/sbcl_decoder.so: $(call objects,tests/programs/sbcl_decoder.c $(COMMON_SOURCES) \
    $(filter-out %/sbcl/listing.c,$(RECORDER_SOURCES)))
	$(LINK_LIBRARY) $^ $(RECORDER_LIBS) -Wl,--wrap=stdin -o $@

host-programs: $(BUILD)/tests/sbcl_decoder.so

RELEASES += sbcl
TESTS_sbcl := tests/hosts/test_sbcl.py tests/hosts/test_sbcl_sources.py \
  tests/hosts/test_sbcl_releases.py tests/hosts/test_lisp_viewer.py
