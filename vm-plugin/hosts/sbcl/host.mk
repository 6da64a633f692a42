# The recorder, with a stand-in for the part of this host that writes the records.
$(BUILD)/tests/sbcl_decoder.so: $(call objects,tests/programs/sbcl_decoder.c $(COMMON_SOURCES) \
    $(filter-out %/sbcl/listing.c,$(RECORDER_SOURCES)))
	$(LINK_LIBRARY) $^ $(RECORDER_LIBS) -Wl,--wrap=stdin -o $@

host-programs: $(BUILD)/tests/sbcl_decoder.so
