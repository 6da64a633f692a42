"VMScope: a sampling profiler for the VM and the image. Start with: VMScope browse

This is written in what Squeak 2.8 and today's Squeak have in common. So it has no exceptions and no block-local variables, no block outlives its method or is entered twice at once, and nothing relies on #new sending #initialize."!

Object subclass: #VMScope
	instanceVariableNames: ''
	classVariableNames: 'CogReporter Statistics Unprotected'
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopePrimitives
	instanceVariableNames: ''
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeProfile
	instanceVariableNames: 'handle session statistics'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeTable
	instanceVariableNames: 'profile title names styles notes cells'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeRow
	instanceVariableNames: 'table cells'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeReport
	instanceVariableNames: 'profile stream categories'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeStatistics
	instanceVariableNames: 'totals atStart'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopeCogReporter
	instanceVariableNames: 'watcher turn reported'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope'!

Object subclass: #VMScopePlace
	instanceVariableNames: 'list selection histogram listing'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

Model subclass: #VMScopeBrowser
	instanceVariableNames: 'profile ownsProfile place past future pattern expression path message summary shown window listPane regionPane listingPane histogramPane expressionField pathField patternField'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

Morph subclass: #VMScopePane
	instanceVariableNames: 'table target action'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopePane subclass: #VMScopeTablePane
	instanceVariableNames: 'rows texts widths hottest top selection isScrolling'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

VMScopePane subclass: #VMScopeHistogramPane
	instanceVariableNames: 'buckets dragStart dragEnd'
	classVariableNames: ''
	poolDictionaries: ''
	category: 'VMScope-Window'!

