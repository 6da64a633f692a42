VMScopePane comment: 'I draw a VMScopeTable under its title, and tell a target what the user picks in it.'!

!VMScopePane class methodsFor: 'instance creation'!
on: anObject action: aSelector
	^ self new setTarget: anObject action: aSelector
! !

!VMScopePane methodsFor: 'accessing'!
table
	^ table
!
table: aTableOrNil
	table := aTableOrNil.
	self changed
! !

!VMScopePane methodsFor: 'events'!
handlesMouseDown: anEvent
	^ true
! !

!VMScopePane methodsFor: 'drawing'!
drawOn: aCanvas
	aCanvas fillRectangle: self bounds color: Color white.
	aCanvas fillRectangle: (self bounds topLeft extent: self width @ self lineHeight) color: (Color r: 0.88 g: 0.9 b: 0.93).
	table notNil ifTrue:
		[self draw: table title from: self bounds topLeft + (4 @ 1) width: self width - 8 color: Color black on: aCanvas.
		self drawTableOn: aCanvas].
	aCanvas frameRectangle: self bounds color: Color gray
!
drawTableOn: aCanvas
	self subclassResponsibility
!
draw: aString from: aPoint width: width color: aColor on: aCanvas
	"The canvases of old and new images have no message for text in common, but both draw a StringMorph."

	| used count label |
	used := 0.
	count := 0.
	[count < aString size and: [(used := used + (self font widthOf: (aString at: count + 1))) <= width]]
		whileTrue: [count := count + 1].
	count = 0 ifTrue: [^ self].
	label := StringMorph contents: (aString copyFrom: 1 to: count) font: self font.
	label color: aColor; position: aPoint.
	label drawOn: aCanvas
!
font
	^ TextStyle defaultFont
!
lineHeight
	^ self font height + 2
!
heatColor
	^ Color r: 1.0 g: 0.68 b: 0.45
!
choiceColor
	^ Color r: 0.76 g: 0.86 b: 1.0
! !

!VMScopePane methodsFor: 'private'!
setTarget: anObject action: aSelector
	target := anObject.
	action := aSelector
! !

