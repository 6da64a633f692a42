"VMScope: a sampling profiler for the VM and the image. Start with: VMScope browse

This is written in what Squeak 2.8 and today's Squeak, Cuis and Pharo have in common. So it has no exceptions and no block-local variables, no block outlives its method or is entered twice at once, and nothing relies on #new sending #initialize. What differs is in the category VMScope-Dialects."!

Object subclass: #VMScope
	instanceVariableNames: ''
	classVariableNames: 'Dialect Statistics Unprotected'
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopePrimitives
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeInspectable
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

VMScopeInspectable subclass: #VMScopeProfile
	instanceVariableNames: 'methods code prologs categories handle session statistics'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object variableSubclass: #VMScopeTable
	instanceVariableNames: 'profile parts'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

VMScopeInspectable subclass: #VMScopeRow
	instanceVariableNames: 'next listing senders table cells'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeListing
	instanceVariableNames: 'table parts source shownLine'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeSource
	instanceVariableNames: 'code text'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeReport
	instanceVariableNames: 'profile stream categories'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeStatistics
	instanceVariableNames: 'totals atStart session'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopePlace
	instanceVariableNames: 'list selection histogram listing'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

Object subclass: #VMScopeBrowser
	instanceVariableNames: 'profile ownsProfile place past future pattern expression path summary shown screen panes listPane regionPane listingPane histogramPane statusPane pressed focus'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

Object subclass: #VMScopePane
	instanceVariableNames: 'screen bounds target action'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopePane subclass: #VMScopeButton
	instanceVariableNames: 'label'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopePane subclass: #VMScopeStatusPane
	instanceVariableNames: 'paragraphs top'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopePane subclass: #VMScopeViewPane
	instanceVariableNames: 'table'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopeViewPane subclass: #VMScopeTablePane
	instanceVariableNames: 'rows texts omitted widths hottest top selection isScrolling isRevealed'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopeViewPane subclass: #VMScopeHistogramPane
	instanceVariableNames: 'buckets dragStart dragEnd'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

Morph subclass: #VMScopeSqueak
	instanceVariableNames: 'browser canvas'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Dialects'!

VMScopeSqueak subclass: #VMScopeOldSqueak
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Dialects'!

VMScopeSqueak subclass: #VMScopePharo
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Dialects'!

Morph subclass: #VMScopeCuis
	instanceVariableNames: 'browser canvas'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Dialects'!

VMScopeCuis subclass: #VMScopeOldCuis
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Dialects'!

